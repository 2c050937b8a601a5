// Package database opens the database that spring.datasource names: a SQLite file,
// or PostgreSQL. The clinic's queries are the same for both.
package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-kit/kit/endpoint"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // needs no C compiler

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service"
)

// Open connects for as long as svc runs, and applies schema, which is in PostgreSQL's dialect.
func Open(svc *service.Service, schema string) (*sql.DB, error) {
	source := struct{ URL, Username, Password string }{URL: "jdbc:sqlite:" + svc.Name() + ".db"}
	if err := svc.Config().Snapshot().Decode("spring.datasource", &source); err != nil {
		return nil, err
	}
	svc.ClaimKeys("spring.datasource.url", "spring.datasource.username", "spring.datasource.password")

	var db *sql.DB
	url := strings.TrimPrefix(source.URL, "jdbc:")
	if file, ok := strings.CutPrefix(url, "sqlite:"); ok {
		db, _ = sql.Open("sqlite", file+"?_pragma=foreign_keys(1)&_pragma=busy_timeout(5000)") // fails only for an unknown driver
		db.SetMaxOpenConns(1)                                                                  // SQLite has one writer at a time
		schema = strings.ReplaceAll(schema, "BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")
	} else {
		config, err := pgx.ParseConfig(url)
		if err != nil { // which may quote a password
			return nil, errors.New("spring.datasource.url: want jdbc:sqlite:FILE or jdbc:postgresql://HOST/DATABASE")
		}
		config.User, config.Password = cmp.Or(source.Username, config.User), cmp.Or(source.Password, config.Password)
		db = stdlib.OpenDB(*config)
		db.SetMaxOpenConns(10)
	}
	svc.OnClose(func() { _ = db.Close() })
	svc.AddHealthCheck("db", db.PingContext)
	if _, err := db.Exec(schema); err != nil {
		return nil, fmt.Errorf("create the tables: %w", err)
	}
	return db, nil
}

// All returns the rows of a query. columns says where in a T each column goes.
func All[T any](ctx context.Context, db *sql.DB, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var items []T
	for rows.Next() {
		var item T
		if err := rows.Scan(columns(&item)...); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, rows.Err()
}

// One returns the row of a query, or the error missing if there is none.
func One[T any](ctx context.Context, db *sql.DB, columns func(*T) []any, missing error, query string, args ...any) (item T, err error) {
	err = db.QueryRowContext(ctx, query, args...).Scan(columns(&item)...)
	if errors.Is(err, sql.ErrNoRows) {
		err = missing
	}
	return item, err
}

// RefuseBadData is middleware that answers 400, rather than 500, for a value that
// PostgreSQL cannot hold, such as a text with a NUL or a date in the year 0.
func RefuseBadData(next endpoint.Endpoint) endpoint.Endpoint {
	const dataException = "22"
	return func(ctx context.Context, request any) (any, error) {
		response, err := next(ctx, request)
		if e, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(e.Code, dataException) {
			err = httpapi.NewError(http.StatusBadRequest, "invalid_value", "the database cannot hold one of the values").Wrap(err)
		}
		return response, err
	}
}
