//! `CREATE`, and the properties that it shares with `ALTER`.

use std::collections::{BTreeMap, HashSet};

use super::{FUNCTIONS, Parser, ROLES};
use crate::cql::syntax::ast::{
    Change, CreateIndex, Declaration, Define, Layout, Name, Object, Property, Qualified,
};
use crate::cql::syntax::lexer::Kind;
use crate::error::Result;
use crate::schema::Setting;

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Result<Define> {
        self.refuse("OR", FUNCTIONS)?;
        let is_custom = self.eat("CUSTOM");
        if is_custom && !self.next.is("INDEX") {
            return Err(self.expected("`INDEX`"));
        }
        let (object, is_lenient) = (self.object()?, self.eat_phrase("IF NOT EXISTS")?);
        if object == Object::Index {
            let (name, index) = self.index()?;
            return Ok(Define { object, name, is_lenient, change: Change::CreateIndex(index) });
        }
        let name = self.name_of(object)?;
        let change = match object {
            Object::Keyspace => {
                self.expect("WITH")?;
                Change::CreateKeyspace(self.properties()?)
            }
            Object::Type => Change::CreateType(self.members(|parser| parser.declaration(object))?),
            Object::View => self.view()?,
            _ => self.table()?,
        };
        Ok(Define { object, name, is_lenient, change })
    }

    pub(super) fn object(&mut self) -> Result<Object> {
        for word in ["FUNCTION", "AGGREGATE"] {
            self.refuse(word, FUNCTIONS)?;
        }
        for word in ["ROLE", "USER", "IDENTITY"] {
            self.refuse(word, ROLES)?;
        }
        self.refuse("TRIGGER", "a trigger")?;
        if self.eat("TABLE") || self.eat("COLUMNFAMILY") {
            Ok(Object::Table)
        } else if self.eat("KEYSPACE") || self.eat("SCHEMA") {
            Ok(Object::Keyspace)
        } else if self.eat("TYPE") {
            Ok(Object::Type)
        } else if self.eat("INDEX") {
            Ok(Object::Index)
        } else if self.eat_phrase("MATERIALIZED VIEW")? {
            Ok(Object::View)
        } else {
            Err(self.expected("TABLE, KEYSPACE, TYPE, INDEX or MATERIALIZED VIEW"))
        }
    }

    pub(super) fn name_of(&mut self, object: Object) -> Result<Qualified> {
        let what = format!("the {object}'s name");
        match object {
            Object::Keyspace => Ok(Qualified { keyspace: None, name: self.name(&what)? }),
            _ => self.qualified(&what),
        }
    }

    /// As `list`, but a comma may also come last, or twice.
    fn members<T>(&mut self, mut member: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| {
            let mut members = vec![member(parser)?];
            while parser.eat(",") {
                if !parser.next.is_any(&[",", ")"]) {
                    members.push(member(parser)?);
                }
            }
            Ok(members)
        })
    }

    /// A column of a table, or a field of a type.
    pub(super) fn declaration(&mut self, owner: Object) -> Result<Declaration> {
        let (name, of) = (self.column_name()?, self.type_name()?);
        let is_static = owner == Object::Table && self.eat("STATIC");
        self.refuse("MASKED", "masking a column")?;
        Ok(Declaration { name, of, is_static })
    }

    fn table(&mut self) -> Result<Change> {
        let mut layout = Layout::default();
        let declarations = self.members(|parser| {
            if parser.next.is("PRIMARY") {
                layout.primary_keys.push(parser.primary_key()?);
                return Ok(None);
            }
            let declaration = parser.declaration(Object::Table)?;
            if parser.eat_phrase("PRIMARY KEY")? {
                layout.primary_keys.push([vec![declaration.name.clone()], Vec::new()]);
            }
            Ok(Some(declaration))
        })?;
        Ok(Change::CreateTable(declarations.into_iter().flatten().collect(), self.layout(layout)?))
    }

    fn view(&mut self) -> Result<Change> {
        self.expect("AS")?;
        self.expect("SELECT")?;
        let select = self.select()?;
        let layout = Layout { primary_keys: vec![self.primary_key()?], ..Layout::default() };
        Ok(Change::CreateView(select.into(), self.layout(layout)?))
    }

    fn primary_key(&mut self) -> Result<[Vec<Name>; 2]> {
        self.expect("PRIMARY")?;
        self.expect("KEY")?;
        self.parenthesized(|parser| {
            let partition = match parser.next.is("(") {
                true => parser.list(Self::column_name)?,
                false => vec![parser.column_name()?],
            };
            let clustering =
                parser.clause(",", |parser| parser.separated(",", Self::column_name))?;
            Ok([partition, clustering.unwrap_or_default()])
        })
    }

    fn layout(&mut self, mut layout: Layout) -> Result<Layout> {
        let mut has_more = self.eat("WITH");
        while has_more {
            self.refuse("COMPACT", "COMPACT STORAGE")?;
            if self.eat_phrase("CLUSTERING ORDER BY")? {
                layout.clustering_order.extend(self.list(|parser| {
                    match parser.after_next().is_any(&["ASC", "DESC"]) {
                        true => parser.ordering(),
                        false => parser.column_name().and(Err(parser.expected("ASC or DESC"))),
                    }
                })?);
            } else {
                layout.properties.push(self.property()?);
            }
            has_more = self.eat("AND");
        }
        check_distinct(&layout.properties).map(|()| layout)
    }

    fn index(&mut self) -> Result<(Qualified, CreateIndex)> {
        let name = (!self.next.is("ON")).then(|| self.name("the index's name")).transpose()?;
        self.expect("ON")?;
        let (table, at) = (self.table_name()?, self.next.at);
        let targets = self.any_between(["(", ")"], |parser| {
            let mut kinds = ["keys", "values", "entries", "full"].into_iter();
            match kinds.find(|kind| parser.after_next().is("(") && parser.eat(kind)) {
                Some(kind) => Ok((Some(kind), parser.parenthesized(Self::column_name)?)),
                None => Ok((None, parser.column_name()?)),
            }
        })?;
        let Ok([(target, column)]) = <[_; 1]>::try_from(targets) else {
            return Err(at.invalid("an index is on exactly one column"));
        };
        let class = self.clause("USING", |parser| match parser.next.kind {
            Kind::String => Ok(parser.advance().unquoted().into_owned()),
            _ => Err(parser.expected("the index's class in single quotes")),
        })?;
        let properties = self.clause("WITH", Self::properties)?.unwrap_or_default();
        Ok((table, CreateIndex { name, column, target, class, properties }))
    }

    pub(super) fn properties(&mut self) -> Result<Vec<Property>> {
        let properties = self.separated("AND", Self::property)?;
        check_distinct(&properties).map(|()| properties)
    }

    fn property(&mut self) -> Result<Property> {
        let name = self.name("an option")?;
        self.expect("=")?;
        let constant = |parser: &mut Self| {
            parser
                .literal()
                .map(|literal| literal.text)
                .ok_or_else(|| parser.expected("a constant"))
        };
        let value = if self.next.is("{") {
            let entries = self.any_between(["{", "}"], |parser| {
                let key = constant(parser)?;
                parser.expect(":")?;
                Ok((key, constant(parser)?))
            })?;
            Setting::Map(BTreeMap::from_iter(entries))
        } else {
            Setting::Single(constant(self)?)
        };
        Ok(Property { name, value })
    }
}

fn check_distinct(properties: &[Property]) -> Result<()> {
    let mut seen = HashSet::new();
    match properties.iter().find(|property| !seen.insert(&property.name.text)) {
        Some(Property { name, .. }) => Err(name.at.syntax(format_args!("{name} is given twice"))),
        None => Ok(()),
    }
}
