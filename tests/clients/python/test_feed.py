"""The application's own tests. They pass against widerow and against Cassandra."""

import os
from datetime import UTC, datetime, timedelta

import feed
import pytest
from cassandra.cqlengine import columns, connection, management
from cassandra.query import dict_factory

START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module", autouse=True)
def installed(session):
    os.environ["CQLENG_ALLOW_SCHEMA_MANAGEMENT"] = "1"
    own = session.cluster.connect("feed")
    own.row_factory, own.default_timeout = dict_factory, 60
    connection.register_connection("feed", session=own, default=True)
    feed.install()
    feed.install()


def member(name):
    assert feed.sign_up(name, f"{name}@example.org")
    return name


def publish_many(author, count):
    return [feed.publish(author, f"post {n}", START + timedelta(minutes=n)) for n in range(count)]


def test_a_name_is_given_once():
    assert feed.sign_up("first", "first@example.org", feed.Place(city="Zürich"))
    assert not feed.sign_up("first", "second@example.org")
    stored = feed.Member.get(name="first")
    assert (stored.email, stored.home.city, stored.home.country) == ("first@example.org", "Zürich", None)


def test_followers_see_the_newest_posts_first_and_can_scroll():
    author, reader = member("author"), member("reader")
    feed.follow(reader, author)
    publish_many(author, 30)
    newest = feed.timeline(reader, 20)
    older = feed.timeline(reader, 20, before=newest[-1].id)
    assert [post.text for post in newest + older] == [f"post {n}" for n in reversed(range(30))]
    assert feed.Tally.get(author=author).posts == 30


def test_comments_keep_their_order_and_the_read_mark_is_on_every_post():
    name = member("talker")
    posts = publish_many(name, 9)
    for text in ("one", "two", "three"):
        feed.comment(name, posts[-1], text)
    feed.mark_read(name, posts[3])
    timeline = feed.timeline(name, 50)
    assert timeline[0].comments == ["one", "two", "three"]
    assert [post.last_read for post in timeline] == [posts[3]] * 9


def test_old_posts_are_forgotten_and_a_story_has_an_end(session):
    name = member("tidy")
    feed.forget_before(name, publish_many(name, 5)[3])
    feed.publish(name, "story", START + timedelta(days=1), seconds_to_live=3600)
    assert [post.text for post in feed.timeline(name, 50)] == ["story", "post 4", "post 3"]
    story, other = session.execute("SELECT ttl(text) AS left FROM post WHERE reader = 'tidy' LIMIT 2")
    assert 3000 < story.left <= 3600 and other.left is None


def test_a_member_is_found_by_email_and_changed_in_part():
    stored = feed.Member.get(name=member("changer"))
    stored.update(settings={"theme": "dark", "zone": "UTC"})
    del stored.settings["zone"]
    stored.save()
    assert feed.Member.get(email="changer@example.org").settings == {"theme": "dark"}


def test_a_new_version_of_a_model_adds_its_column():
    class Member(feed.Member):
        __table_name__ = "member"
        age = columns.Integer()

    name = member("elder")
    management.sync_table(Member)
    Member.objects(name=name).update(age=70)
    assert dict(Member.get(name=name)).items() >= {("age", 70), ("email", "elder@example.org")}
