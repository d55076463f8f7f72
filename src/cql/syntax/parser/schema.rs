//! The grammar of `CREATE`, `ALTER`, `DROP` and `TRUNCATE`, and of types.

use super::Parser;
use crate::cql::syntax::ast::{
    AddColumns, ColumnDefinition, Command, CreateTable, Form, Literal, OptionValue, Ordering,
    PrimaryKey, TableOption,
};
use crate::cql::syntax::lexer::Kind;
use crate::error::Result;
use crate::value::Type;

const TYPES: &[(&str, Type)] = &[
    ("bigint", Type::BigInt),
    ("blob", Type::Blob),
    ("boolean", Type::Boolean),
    ("counter", Type::Counter),
    ("date", Type::Date),
    ("double", Type::Double),
    ("float", Type::Float),
    ("int", Type::Int),
    ("smallint", Type::SmallInt),
    ("text", Type::Text),
    ("timestamp", Type::Timestamp),
    ("timeuuid", Type::TimeUuid),
    ("tinyint", Type::TinyInt),
    ("uuid", Type::Uuid),
    ("varchar", Type::Text),
    ("varint", Type::Varint),
];

#[rustfmt::skip]
const UNSUPPORTED_TYPES: &[&str] = &[
    "ascii", "decimal", "duration", "inet", "time",
    "frozen", "list", "map", "set", "tuple", "vector",
];

/// What else can be created, altered or dropped: the first word, and the whole name.
const UNSUPPORTED_OBJECTS: &[(&str, &str)] = &[
    ("AGGREGATE", "AGGREGATE"),
    ("CUSTOM", "CUSTOM INDEX"),
    ("FUNCTION", "FUNCTION"),
    ("INDEX", "INDEX"),
    ("KEYSPACE", "KEYSPACE"),
    ("MATERIALIZED", "MATERIALIZED VIEW"),
    ("OR", "OR REPLACE"),
    ("ROLE", "ROLE"),
    ("SCHEMA", "KEYSPACE"),
    ("TRIGGER", "TRIGGER"),
    ("TYPE", "TYPE"),
    ("USER", "USER"),
];

impl Parser<'_> {
    /// `CREATE TABLE (IF NOT EXISTS)? table '(' definition (',' definition?)* ')'
    /// (WITH property (AND property)*)?`
    pub(super) fn create(&mut self) -> Result<Command> {
        self.table_keyword("CREATE")?;
        let mut create = CreateTable {
            if_not_exists: self.eat_phrase("IF NOT EXISTS")?,
            table: self.table_name()?,
            columns: Vec::new(),
            primary_keys: Vec::new(),
            clustering_order: Vec::new(),
            options: Vec::new(),
        };
        self.parenthesized(|parser| {
            parser.definition(&mut create)?;
            while parser.eat(",") {
                if !parser.next.is_any(&[",", ")"]) {
                    parser.definition(&mut create)?;
                }
            }
            Ok(())
        })?;
        if self.eat("WITH") {
            self.separated("AND", |parser| parser.property(&mut create))?;
        }
        Ok(Command::CreateTable(create))
    }

    /// `ALTER TABLE (IF EXISTS)? table
    /// (ADD (IF NOT EXISTS)? (column | '(' columns ')') | WITH option (AND option)*)`
    pub(super) fn alter(&mut self) -> Result<Command> {
        self.table_keyword("ALTER")?;
        let if_exists = self.eat_phrase("IF EXISTS")?;
        let table = self.table_name()?;
        for action in ["ALTER", "DROP", "RENAME"] {
            self.refuse(action, &format!("ALTER TABLE ... {action}"))?;
        }
        if self.eat("WITH") {
            let options = self.separated("AND", Self::option)?;
            return Ok(Command::SetOptions { table, if_exists, options });
        }
        if !self.eat("ADD") {
            return Err(self.expected("`ADD` or `WITH`"));
        }
        let if_not_exists = self.eat_phrase("IF NOT EXISTS")?;
        let columns = if self.next.is("(") {
            self.list(Self::column_definition)?
        } else {
            vec![self.column_definition()?]
        };
        Ok(Command::AddColumns(AddColumns { table, if_exists, if_not_exists, columns }))
    }

    /// `DROP TABLE (IF EXISTS)? table`
    pub(super) fn drop(&mut self) -> Result<Command> {
        self.table_keyword("DROP")?;
        let if_exists = self.eat_phrase("IF EXISTS")?;
        Ok(Command::DropTable { table: self.table_name()?, if_exists })
    }

    /// `TRUNCATE TABLE? table`
    pub(super) fn truncate(&mut self) -> Result<Command> {
        self.eat_table_keyword();
        Ok(Command::Truncate { table: self.table_name()? })
    }

    fn eat_table_keyword(&mut self) -> bool {
        self.eat("TABLE") || self.eat("COLUMNFAMILY")
    }

    fn table_keyword(&mut self, verb: &str) -> Result<()> {
        if let Some((_, object)) = UNSUPPORTED_OBJECTS.iter().find(|(word, _)| self.next.is(word)) {
            return Err(self.next.at.unsupported(format_args!("{verb} {object}")));
        }
        if self.eat_table_keyword() { Ok(()) } else { Err(self.expected("`TABLE`")) }
    }

    /// `column (PRIMARY KEY)? | PRIMARY KEY '(' primary_key ')'`
    fn definition(&mut self, create: &mut CreateTable) -> Result<()> {
        if self.eat_phrase("PRIMARY KEY")? {
            create.primary_keys.push(self.parenthesized(Self::primary_key)?);
            return Ok(());
        }
        let column = self.column_definition()?;
        if self.eat_phrase("PRIMARY KEY")? {
            let partition = vec![column.name.clone()];
            create.primary_keys.push(PrimaryKey { partition, clustering: Vec::new() });
        }
        create.columns.push(column);
        Ok(())
    }

    /// `(name | '(' names ')') (',' name)*`
    fn primary_key(&mut self) -> Result<PrimaryKey> {
        let partition = if self.next.is("(") {
            self.list(Self::column_name)?
        } else {
            vec![self.column_name()?]
        };
        let clustering =
            if self.eat(",") { self.separated(",", Self::column_name)? } else { Vec::new() };
        Ok(PrimaryKey { partition, clustering })
    }

    /// `name type`
    fn column_definition(&mut self) -> Result<ColumnDefinition> {
        let definition = ColumnDefinition { name: self.column_name()?, of: self.column_type()? };
        self.refuse("STATIC", "a static column")?;
        self.refuse("MASKED", "a masked column")?;
        Ok(definition)
    }

    fn column_type(&mut self) -> Result<Type> {
        let at = self.next.at;
        if let Some(&(_, of)) = TYPES.iter().find(|(name, _)| self.next.is(name)) {
            self.advance();
            return Ok(of);
        }
        if let Some(name) = UNSUPPORTED_TYPES.iter().find(|name| self.next.is(name)) {
            return Err(at.unsupported(format_args!("the type {name}")));
        }
        if self.next.kind == Kind::String {
            return Err(at.unsupported("a custom type"));
        }
        let name = self.name("a type")?;
        let known = TYPES.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
        Err(at.invalid(format_args!("there is no type {name}; the types are {known}")))
    }

    pub(super) fn next_is_type(&self) -> bool {
        TYPES.iter().any(|(name, _)| self.next.is(name)) || self.next.is_any(UNSUPPORTED_TYPES)
    }

    /// `CLUSTERING ORDER BY '(' name (ASC | DESC) (',' ...)* ')' | option`
    fn property(&mut self, create: &mut CreateTable) -> Result<()> {
        self.refuse("COMPACT", "COMPACT STORAGE")?;
        if self.eat_phrase("CLUSTERING ORDER BY")? {
            create.clustering_order.extend(self.list(|parser| {
                let column = parser.column_name()?;
                let direction = parser.direction().ok_or_else(|| parser.expected("ASC or DESC"))?;
                Ok(Ordering { column, direction })
            })?);
        } else {
            create.options.push(self.option()?);
        }
        Ok(())
    }

    /// `name '=' option_value`
    fn option(&mut self) -> Result<TableOption> {
        let name = self.name("a table option")?;
        self.expect("=")?;
        Ok(TableOption { name, value: self.option_value()? })
    }

    /// `literal | word | '{' (literal ':' literal (',' ...)*)? '}'`
    fn option_value(&mut self) -> Result<OptionValue> {
        if self.next.kind == Kind::Word && !self.next_is_reserved() {
            let word = self.advance();
            let text = word.text.to_owned();
            return Ok(OptionValue::Single(Literal { form: Form::String, text, at: word.at }));
        }
        if !self.eat("{") {
            return self.literal().map(OptionValue::Single);
        }
        if self.eat("}") {
            return Ok(OptionValue::Map(Vec::new()));
        }
        let entries = self.separated(",", |parser| {
            let key = parser.literal()?;
            parser.expect(":")?;
            Ok((key, parser.literal()?))
        })?;
        self.expect("}")?;
        Ok(OptionValue::Map(entries))
    }
}
