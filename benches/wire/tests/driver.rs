//! An application's work through the scylla driver, on the port in `WIDEROW_PORT`.

use anyhow::Result;
use futures_util::TryStreamExt;
use scylla::client::Compression;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::statement::batch::Batch;
use scylla::value::{Counter, MaybeUnset};
use scylla::{DeserializeValue, SerializeValue};

#[derive(Debug, Clone, PartialEq, SerializeValue, DeserializeValue)]
struct Place {
    city: String,
    zip: Option<i32>,
}

async fn connect(keyspace: &str, schema: &[&str]) -> Result<Session> {
    let address = format!("127.0.0.1:{}", std::env::var("WIDEROW_PORT")?);
    let session = SessionBuilder::new().known_node(address).compression(Some(Compression::Lz4));
    let session = session.build().await?;
    let replication = "{'class': 'NetworkTopologyStrategy', 'datacenter1': 1}";
    session.query_unpaged(format!("DROP KEYSPACE IF EXISTS {keyspace}"), ()).await?;
    let create = format!("CREATE KEYSPACE {keyspace} WITH replication = {replication}");
    session.query_unpaged(create, ()).await?;
    session.use_keyspace(keyspace, true).await?;
    for statement in schema {
        session.query_unpaged(*statement, ()).await?;
    }
    Ok(session)
}

#[tokio::test]
async fn a_batch_is_read_back_in_pages() -> Result<()> {
    let table = "CREATE TABLE events (device text, n int, note text, PRIMARY KEY (device, n))";
    let session = connect("rust_pages", &[table]).await?;
    let insert = session.prepare("INSERT INTO events (device, n, note) VALUES (?, ?, ?)").await?;
    let rows = Vec::from_iter((0..95).map(|n| ("attic".to_owned(), n, format!("note {n}"))));
    let mut batch = Batch::default();
    rows.iter().for_each(|_| batch.append_statement(insert.clone()));
    session.batch(&batch, &rows).await?;
    session.execute_unpaged(&insert, ("attic", 3, MaybeUnset::<&str>::Unset)).await?;

    let mut select = session.prepare("SELECT * FROM events WHERE device = ?").await?;
    select.set_page_size(40);
    assert!(select.is_token_aware());
    let pages = session.execute_iter(select, ("attic",)).await?;
    assert_eq!(pages.rows_stream::<(String, i32, String)>()?.try_collect::<Vec<_>>().await?, rows);
    Ok(())
}

#[tokio::test]
async fn the_driver_checks_its_types_against_the_schema() -> Result<()> {
    let schema = [
        "CREATE TYPE place (city text, zip int)",
        "CREATE TABLE people (id int PRIMARY KEY, homes list<frozen<place>>, looks vector<float, 2>)",
        "CREATE TABLE visits (page text PRIMARY KEY, total counter)",
    ];
    let session = connect("rust_types", &schema).await?;
    let person = (1, vec![Place { city: "Zürich".into(), zip: None }], vec![0.5_f32, -1.0]);
    session
        .query_unpaged("INSERT INTO people (id, homes, looks) VALUES (?, ?, ?)", &person)
        .await?;
    let rows = session.query_unpaged("SELECT * FROM people", ()).await?.into_rows_result()?;
    assert_eq!(rows.single_row::<(i32, Vec<Place>, Vec<f32>)>()?, person);

    let count = "UPDATE visits SET total = total + ? WHERE page = '/'";
    session.query_unpaged(count, (Counter(3),)).await?;
    let rows = session.query_unpaged("SELECT total FROM visits", ()).await?.into_rows_result()?;
    assert_eq!(rows.single_row::<(Counter,)>()?, (Counter(3),));

    session.refresh_metadata().await?;
    let cluster = session.get_cluster_state();
    assert_eq!(cluster.get_keyspace("rust_types").unwrap().tables["people"].partition_key, ["id"]);
    let again = session.query_unpaged(schema[1], ()).await.unwrap_err();
    assert!(matches!(
        again,
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(
            DbError::AlreadyExists { .. },
            _
        ))
    ));
    Ok(())
}
