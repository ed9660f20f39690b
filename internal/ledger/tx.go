package ledger

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A tx is one transaction. After its first error it does nothing more, and the whole
// transaction is rolled back. So the code that uses it need not check each statement.
type tx struct {
	*conn
	l   *Ledger
	now time.Time
	err error
	// noWrites, if set, is the error for any statement that would write.
	noWrites error

	topics      map[Topic]bool // the topics whose watchers must be woken
	afterCommit []func()
	retentions  map[string]time.Duration
}

// run calls body in a transaction. If run returns an error, the caller must close c, which
// rolls the transaction back.
func (c *conn) run(l *Ledger, body func(*tx), noWrites error) error {
	tx := &tx{conn: c, l: l, now: l.Now(), noWrites: cmp.Or(noWrites, c.readOnly), topics: map[Topic]bool{}, retentions: map[string]time.Duration{}}
	begin := `BEGIN`
	if tx.noWrites == nil { // SQLite waits for another writer only if the lock is taken at the start.
		begin = `BEGIN IMMEDIATE`
	}
	if tx.err = c.db.Exec(begin); tx.err == nil {
		body(tx)
	}
	if tx.err != nil {
		return tx.err
	}
	// Watchers are woken before the commit, so that a crash cannot lose the wake-up. They then wait for our lock,
	// so they see the result of the commit.
	for topic := range tx.topics {
		l.wake(topic)
	}
	if err := c.db.Exec(`COMMIT`); err != nil {
		return err
	}
	for _, step := range tx.afterCommit {
		step()
	}
	return nil
}

func (tx *tx) fail(err error) { tx.err = cmp.Or(tx.err, err) }

// exec runs a statement that writes, and returns the number of rows that it changed.
func (tx *tx) exec(sql string, args ...any) int64 {
	tx.fail(tx.noWrites)
	for range tx.query(sql, args...) { //nolint:revive // There are no rows.
	}
	return tx.db.Changes()
}

// insert is like exec, and returns the number of the new row.
func (tx *tx) insert(sql string, args ...any) int64 {
	tx.exec(sql, args...)
	return tx.db.LastInsertRowID()
}

// number returns the first column of the first row, or 0 if there is no row.
func (tx *tx) number(sql string, args ...any) int64 {
	for row := range tx.query(sql, args...) {
		return row.int()
	}
	return 0
}

// query yields the rows of a statement. The loop's body must not run the same statement.
func (tx *tx) query(sql string, args ...any) iter.Seq[*row] {
	return func(yield func(*row) bool) {
		statement := tx.statements[sql]
		if statement == nil && tx.err == nil {
			if statement, _, tx.err = tx.db.Prepare(sql); tx.err == nil {
				tx.statements[sql] = statement
			}
		}
		if tx.err != nil {
			return
		}
		for i, arg := range args {
			tx.fail(bind(statement, i+1, arg))
		}
		r := &row{tx: tx, statement: statement}
		for tx.err == nil && statement.Step() && yield(r) {
			r.column = 0
		}
		tx.fail(cmp.Or(statement.Err(), statement.Reset()))
	}
}

func bind(s *sqlite3.Stmt, i int, arg any) error {
	switch v := arg.(type) {
	case nil:
		return s.BindNull(i)
	case string:
		return s.BindText(i, v)
	case bool:
		return s.BindBool(i, v)
	case int:
		return s.BindInt(i, v)
	case int64:
		return s.BindInt64(i, v)
	case float64:
		return s.BindFloat(i, v)
	case time.Time:
		if v.IsZero() {
			return s.BindNull(i)
		}
		return s.BindInt64(i, v.UnixMilli())
	case handoff.Address:
		if v.Group {
			return s.BindText(i, v.Name+"@*")
		}
		return s.BindText(i, v.Name+"@"+string(v.Route))
	}
	return fmt.Errorf("a %T cannot be stored", arg)
}

// orNull returns v, or NULL if v is the zero value.
func orNull[T string | int64](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}

// asJSON returns v as JSON text, or NULL if v is nil.
func asJSON[T any](v T) any {
	text, _ := json.Marshal(v) // This cannot fail for our own types.
	if string(text) == "null" {
		return nil
	}
	return string(text)
}

// A row is one result of a query. Each method reads the next column.
type row struct {
	tx        *tx
	statement *sqlite3.Stmt
	column    int
}

func (r *row) int() int64 {
	r.column++
	return r.statement.ColumnInt64(r.column - 1)
}

func (r *row) text() string {
	r.column++
	return r.statement.ColumnText(r.column - 1)
}

// usage reads three columns: the input tokens, the output tokens and the cost.
func (r *row) usage() handoff.Usage {
	u := handoff.Usage{InputTokens: r.int(), OutputTokens: r.int()}
	r.column++
	u.CostUSD = r.statement.ColumnFloat(r.column - 1)
	return u
}

func (r *row) bool() bool { return r.int() != 0 }

func (r *row) time() time.Time {
	if ms := r.int(); ms != 0 {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}

func (r *row) address() handoff.Address {
	text := r.text()
	at := strings.LastIndexByte(text, '@')
	if route := text[at+1:]; route != "*" {
		return handoff.Address{Name: text[:max(at, 0)], Route: handoff.Route(route)}
	}
	return handoff.Address{Name: text[:max(at, 0)], Group: true}
}

// fromJSON decodes the next column. It returns the zero value for NULL.
func fromJSON[T any](r *row) T {
	text := r.text()
	if text == "" {
		return *new(T)
	}
	v := new(T)
	r.tx.fail(json.Unmarshal([]byte(text), v))
	return *v
}
