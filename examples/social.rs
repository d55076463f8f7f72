//! A small social network on one database, where most would use four.
//!
//!     cargo run --features models --example social
//!
//! Sessions and notifications are key-value, profiles are documents, walls are lists and followers are a
//! graph. A post changes four of them in one commit, so no crash leaves them out of step.

#![allow(missing_docs, reason = "what is public here is so for the crash test")]

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use widerow::models::{Along, Documents, Expiry, Graph, Json, KeyValue, Lists, Match, json};
use widerow::{Db, Transaction};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// From its last use.
pub const SESSION: Duration = Duration::from_mins(30);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Post {
    pub author: String,
    /// Among the author's posts, from 1.
    pub number: u64,
    /// How many followers it went to.
    pub audience: usize,
    pub text: String,
}

#[derive(Debug)]
pub struct Network {
    db: Db,
    /// The user of each token.
    sessions: KeyValue<String>,
    notifications: KeyValue<i64>,
    profiles: Documents,
    /// Newest first.
    walls: Lists<Post>,
    followers: Graph,
}

impl Network {
    pub fn open(db: &Db) -> widerow::Result<Self> {
        Ok(Self {
            db: db.clone(),
            sessions: KeyValue::open(db, "sessions")?,
            notifications: KeyValue::open(db, "notifications")?,
            profiles: Documents::open(db, "profiles")?,
            walls: Lists::open(db, "walls")?,
            followers: Graph::open(db, "followers")?,
        })
    }

    /// Starts a session, and makes a profile for a new user.
    pub fn log_in(&self, user: &str, token: &str) -> Result<()> {
        let transaction = self.db.transaction()?;
        let profiles = self.profiles.within(&transaction);
        if profiles.get(user)?.is_none() {
            profiles.put(user, &json!({"counts": {"posts": 0, "followers": 0, "read": 0}}))?;
        }
        self.sessions.within(&transaction).set(token, user.to_owned(), SESSION)?;
        Ok(transaction.commit()?)
    }

    pub fn follow(&self, token: &str, author: &str) -> Result<()> {
        let transaction = self.db.transaction()?;
        let (user, followers) =
            (self.user_of(&transaction, token)?, self.followers.within(&transaction));
        if user != author && followers.edge(&user, "follows", author)?.is_none() {
            followers.link(&user, "follows", author, ())?;
            self.count(&transaction, author, "counts.followers", 1)?;
        }
        Ok(transaction.commit()?)
    }

    pub fn unfollow(&self, token: &str, author: &str) -> Result<()> {
        let transaction = self.db.transaction()?;
        let user = self.user_of(&transaction, token)?;
        if self.followers.within(&transaction).unlink(&user, "follows", author)?.is_some() {
            self.count(&transaction, author, "counts.followers", -1)?;
        }
        Ok(transaction.commit()?)
    }

    /// Renews the session, counts the post, puts it on each follower's wall and notifies them.
    pub fn post(&self, token: &str, text: &str) -> Result<Post> {
        let transaction = self.db.transaction()?;
        let author = self.user_of(&transaction, token)?;
        let number = self.count(&transaction, &author, "counts.posts", 1)?;
        let audience =
            self.followers.within(&transaction).neighbours(&author, Along::incoming("follows"))?;
        let post = Post { author, number, audience: audience.len(), text: text.to_owned() };

        let (walls, notifications) =
            (self.walls.within(&transaction), self.notifications.within(&transaction));
        walls.push_front(&post.author, post.clone())?;
        for follower in &audience {
            walls.push_front(follower, post.clone())?;
            notifications.increment(follower, 1, Expiry::Never)?;
        }
        transaction.commit()?;
        Ok(post)
    }

    /// Returns how many notifications there were and the newest posts, and clears the notifications.
    pub fn read_wall(&self, token: &str) -> Result<(i64, Vec<Post>)> {
        let transaction = self.db.transaction()?;
        let (user, notifications) =
            (self.user_of(&transaction, token)?, self.notifications.within(&transaction));
        let unread = notifications.get(&user)?.unwrap_or(0);
        notifications.delete(&user)?;
        self.count(&transaction, &user, "counts.read", unread)?;
        let newest = self.walls.within(&transaction).range(&user, ..20)?;
        transaction.commit()?;
        Ok((unread, newest))
    }

    /// Checks that the views agree with each other, and returns every post.
    pub fn audit(&self) -> Result<Vec<Post>> {
        // It writes nothing, and keeps others from writing between its reads.
        let transaction = self.db.transaction()?;
        let (followers, mut copies) = (self.followers.within(&transaction), BTreeMap::new());
        for found in self.profiles.within(&transaction).find(Match::all())? {
            let (user, profile) = found?;
            let wall = self.walls.within(&transaction).range(&user, ..)?;
            let own = wall.iter().filter(|post| post.author == user).count();
            let unread = self.notifications.within(&transaction).get(&user)?.unwrap_or(0);
            let fans = followers.neighbours(&user, Along::incoming("follows"))?;
            let read = (wall.len() - own) as i64 - unread;
            let counts = json!({"posts": own, "followers": fans.len(), "read": read});
            if profile["counts"] != counts {
                return Err(format!("the profile of {user} is {profile}, not {counts}").into());
            }
            for fan in fans {
                followers.edge(&fan, "follows", &user)?.ok_or("an edge lacks one direction")?;
            }
            wall.into_iter().for_each(|post| *copies.entry(post).or_insert(0) += 1);
        }
        match copies.iter().find(|(post, walls)| **walls != post.audience + 1) {
            Some((post, walls)) => Err(format!("{post:?} is on {walls} walls").into()),
            None => Ok(copies.into_keys().collect()),
        }
    }

    fn user_of(&self, transaction: &Transaction<'_>, token: &str) -> Result<String> {
        let session = self.sessions.within(transaction).get_and_touch(token, SESSION)?;
        Ok(session.ok_or("the session has expired")?.value)
    }

    fn count(&self, transaction: &Transaction<'_>, user: &str, path: &str, by: i64) -> Result<u64> {
        let profiles = self.profiles.within(transaction);
        let count = profiles.field(user, path)?.as_ref().and_then(Json::as_u64);
        let count = count.ok_or("there is no such user")?.saturating_add_signed(by);
        profiles.set(user, path, count)?;
        Ok(count)
    }
}

pub fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let network = Network::open(&Db::open(directory.path())?)?;
    for (user, token) in [("ada", "a1"), ("bob", "b1"), ("cyd", "c1")] {
        network.log_in(user, token)?;
    }
    network.follow("b1", "ada")?;
    network.follow("c1", "ada")?;
    network.follow("b1", "cyd")?;
    network.post("a1", "The engine weaves algebraic patterns.")?;
    network.unfollow("c1", "ada")?;
    network.post("c1", "Lunch?")?;

    let (unread, posts) = network.read_wall("b1")?;
    println!("bob has {unread} notifications");
    for Post { author, number, text, .. } in posts {
        println!("  {author} #{number}: {text}");
    }
    println!("the views agree on {} posts", network.audit()?.len());
    Ok(())
}
