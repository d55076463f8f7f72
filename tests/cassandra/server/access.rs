//! Who is let in. `tests/clients` tries TLS, with a real driver.

use widerow::ErrorKind;
use widerow::server::{Settings, Users};

use super::Served;
use crate::client::{BAD_CREDENTIALS, Client, INVALID, PROTOCOL_ERROR, Reply, Request, With};

fn ada() -> Users {
    let mut users = Users::default();
    users.set("ada", "correct horse").unwrap();
    users.to_string().parse().unwrap()
}

#[test]
fn nothing_but_the_right_name_and_password_leads_to_the_data() {
    let served = Served::new(Settings::new().users(ada()));
    let greeted = || {
        let mut client = Client::dial(served.server.address());
        assert_eq!(client.ask(&Request::startup()), Reply::Authenticate);
        client
    };
    let drop_table = Request::query("DROP TABLE t", &With::default());
    let attempts = [
        (Request::login("ada", "wrong"), BAD_CREDENTIALS),
        (Request::login("ada", ""), BAD_CREDENTIALS),
        (Request::login("eve", "correct horse"), BAD_CREDENTIALS),
        (Request::login("ada", &"x".repeat(1 << 16)), INVALID),
        (Request::startup(), PROTOCOL_ERROR),
        (Request::register(), PROTOCOL_ERROR),
        (Request::prepare("SELECT * FROM t"), PROTOCOL_ERROR),
        (Request::batch(&[]), PROTOCOL_ERROR),
        (drop_table.clone(), PROTOCOL_ERROR),
    ];
    // The second time, the server has seen the password and checks it another way.
    for _ in 0..2 {
        for (attempt, code) in &attempts {
            let mut client = greeted();
            client.send(&[attempt.clone(), drop_table.clone()]).unwrap();
            client.receive().unwrap().1.is_refusal(*code, "");
            assert_eq!(client.receive(), None);
        }
        let mut client = greeted();
        assert_eq!(client.ask(&Request::login("ada", "correct horse")), Reply::Done);
        assert!(client.query("SELECT * FROM t").rows().cells.is_empty());
    }
    Client::dial(served.server.address()).ask(&drop_table).is_refusal(PROTOCOL_ERROR, "STARTUP");
}

#[test]
fn what_cannot_be_served_safely_is_refused_before_it_listens() {
    let served = Served::new(Settings::new());
    let kind =
        |settings: Settings, address: &str| settings.serve(&served.db, address).unwrap_err().kind();
    for everywhere in ["0.0.0.0:0", "[::]:0"] {
        assert_eq!(kind(Settings::new(), everywhere), ErrorKind::Unauthorized);
    }
    assert_eq!(kind(Settings::new(), &served.server.address().to_string()), ErrorKind::InUse);
    assert_eq!(kind(Settings::new(), "9042"), ErrorKind::InvalidInput);
    for settings in [Settings::new().users(Users::default()), Settings::new().max_connections(0)] {
        assert_eq!(kind(settings, "127.0.0.1:0"), ErrorKind::InvalidInput);
    }
    assert!(Settings::new().tls("", "").unwrap_err().to_string().contains("no certificate"));
}

#[test]
fn an_address_beyond_loopback_resolves_only_if_no_password_is_missing_or_exposed_unasked() {
    let (near, far) = ("127.0.0.1:9042", "0.0.0.0:9042");
    let with_users = Settings::new().users(ada());
    for settings in [
        Settings::new(),
        Settings::new().passwords_in_the_clear(true),
        with_users.clone(),
        with_users.clone().open_to_anyone(true),
    ] {
        assert_eq!(settings.resolve(near).unwrap(), [near.parse().unwrap()]);
        assert_eq!(settings.resolve(far).unwrap_err().kind(), ErrorKind::Unauthorized);
    }
    for settings in [with_users.passwords_in_the_clear(true), Settings::new().open_to_anyone(true)]
    {
        assert_eq!(settings.resolve(far).unwrap(), [far.parse().unwrap()]);
    }
}

#[test]
fn a_password_is_neither_stored_nor_repeated() {
    let users = ada();
    assert!(!format!("{users} {users:?}").contains("horse"));
    let error = format!("{users}\nbob:hunter2").parse::<Users>().unwrap_err().to_string();
    assert!(error.starts_with("line 3: expected") && !error.contains("hunter2"), "{error}");
    assert!(format!("{users}{users}").parse::<Users>().unwrap_err().to_string().contains("twice"));
}
