"""A small social feed on the driver's object mapper, written as it would be for Cassandra."""

from datetime import datetime
from uuid import UUID

from cassandra.cqlengine import columns, management
from cassandra.cqlengine.models import Model
from cassandra.cqlengine.query import BatchQuery, LWTException
from cassandra.cqlengine.usertype import UserType
from cassandra.util import uuid_from_time


class Place(UserType):
    city = columns.Text()
    country = columns.Text()


class Member(Model):
    __keyspace__ = "feed"
    name = columns.Text(primary_key=True)
    email = columns.Text(index=True)
    home = columns.UserDefinedType(Place)
    followers = columns.Set(columns.Text)
    settings = columns.Map(columns.Text, columns.Text)


class Post(Model):
    """One copy for each reader, newest first."""

    __keyspace__ = "feed"
    reader = columns.Text(partition_key=True)
    id = columns.TimeUUID(primary_key=True, clustering_order="DESC")
    last_read = columns.TimeUUID(static=True)
    author = columns.Text()
    text = columns.Text()
    comments = columns.List(columns.Text)


class Tally(Model):
    __keyspace__ = "feed"
    author = columns.Text(primary_key=True)
    posts = columns.Counter()


def install() -> None:
    for model in (Member, Post, Tally):
        management.sync_table(model)


def sign_up(name: str, email: str, home: Place | None = None) -> bool:
    try:
        Member.if_not_exists().create(name=name, email=email, home=home)
    except LWTException:
        return False
    return True


def follow(reader: str, author: str) -> None:
    Member.objects(name=author).update(followers__add={reader})


def publish(author: str, text: str, at: datetime, seconds_to_live: int | None = None) -> UUID:
    post: UUID = uuid_from_time(at)
    with BatchQuery() as batch:
        for reader in {author, *Member.get(name=author).followers}:
            Post.batch(batch).ttl(seconds_to_live).create(reader=reader, id=post, author=author, text=text)
    Tally.objects(author=author).update(posts=1)
    return post


def timeline(reader: str, count: int, before: UUID | None = None) -> list[Post]:
    posts = Post.objects(reader=reader)
    if before:
        posts = posts.filter(id__lt=before)
    return list(posts.limit(count).fetch_size(7))


def comment(reader: str, post: UUID, text: str) -> None:
    Post.objects(reader=reader, id=post).update(comments__append=[text])


def mark_read(reader: str, post: UUID) -> None:
    Post.create(reader=reader, last_read=post)


def forget_before(reader: str, post: UUID) -> None:
    Post.objects(reader=reader, id__lt=post).delete()
