// Package clients does an application's work through gocql, on the port in WIDEROW_PORT.
package clients

import (
	"errors"
	"os"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/gocql/gocql"
)

type place struct {
	City  string    `cql:"city"`
	Since time.Time `cql:"since"`
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// connect routes by token, as applications do, and starts from an empty keyspace.
func connect(t *testing.T, schema ...string) *gocql.Session {
	port, err := strconv.Atoi(os.Getenv("WIDEROW_PORT"))
	must(t, err)
	open := func(keyspace string, statements ...string) *gocql.Session {
		cluster := gocql.NewCluster("127.0.0.1")
		cluster.Port, cluster.Keyspace, cluster.Timeout = port, keyspace, time.Minute
		cluster.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
		session, err := cluster.CreateSession()
		must(t, err)
		t.Cleanup(session.Close)
		for _, statement := range statements {
			must(t, session.Query(statement).Exec())
		}
		return session
	}
	open("", "DROP KEYSPACE IF EXISTS from_go",
		"CREATE KEYSPACE from_go WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
	return open("from_go", schema...)
}

func TestABatchIsReadBackInPages(t *testing.T) {
	session := connect(t, "CREATE TABLE events (device text, n int, PRIMARY KEY (device, n))")
	batch, want := session.NewBatch(gocql.LoggedBatch), []int{}
	for n := range 95 {
		batch.Query("INSERT INTO events (device, n) VALUES (?, ?)", "attic", n)
		want = append(want, 94-n)
	}
	must(t, session.ExecuteBatch(batch))

	got, pages := []int{}, 0
	for state := []byte(nil); pages == 0 || len(state) > 0; pages++ {
		query := session.Query("SELECT n FROM events WHERE device = ? ORDER BY n DESC", "attic")
		page := query.PageSize(10).PageState(state).Iter()
		state = page.PageState()
		for n := 0; page.Scan(&n); {
			got = append(got, n)
		}
		must(t, page.Close())
	}
	equal(t, got, want)
	equal(t, pages, 10)
}

func TestZeroTimesAndUserTypesComeBackAsTheyWent(t *testing.T) {
	session := connect(t, "CREATE TYPE place (city text, since timestamp)",
		"CREATE TABLE people (id uuid PRIMARY KEY, seen timestamp, home frozen<place>, tags map<text, int>)")
	id, home, tags := gocql.TimeUUID(), place{City: "Zürich"}, map[string]int{"a": 1, "b": 2}
	insert := "INSERT INTO people (id, seen, home, tags) VALUES (?, ?, ?, ?)"
	must(t, session.Query(insert, id, time.Time{}, home, tags).Exec())

	seen, gotHome, gotTags := time.Now(), place{}, map[string]int{}
	must(t, session.Query("SELECT seen, home, tags FROM people WHERE id = ?", id).Scan(&seen, &gotHome, &gotTags))
	equal(t, []any{seen.IsZero(), gotHome, gotTags}, []any{true, home, tags})
}

func TestAPreparedStarGainsANewColumn(t *testing.T) {
	session := connect(t, "CREATE TABLE t (k int PRIMARY KEY, z text)", "INSERT INTO t (k, z) VALUES (1, 'last')")
	read := func() map[string]any {
		row := map[string]any{}
		must(t, session.Query("SELECT * FROM t WHERE k = ?", 1).MapScan(row))
		return row
	}
	equal(t, read(), map[string]any{"k": 1, "z": "last"})
	must(t, session.Query("ALTER TABLE t ADD a int").Exec())
	for range 4 {
		equal(t, read(), map[string]any{"k": 1, "a": 0, "z": "last"})
	}
}

func TestErrorsHaveTheirTypes(t *testing.T) {
	create := "CREATE TABLE t (k int PRIMARY KEY)"
	session := connect(t, create)
	var exists *gocql.RequestErrAlreadyExists
	equal(t, errors.As(session.Query(create).Exec(), &exists), true)
	equal(t, []string{exists.Keyspace, exists.Table}, []string{"from_go", "t"})
	equal(t, session.Query("SELECT k FROM t WHERE k = 1").Scan(new(int)), gocql.ErrNotFound)
}
