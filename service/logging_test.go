package service_test

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

func TestLevelsFollowKeysAndOperators(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "application.yml")
	save := func(yaml string) {
		if err := os.WriteFile(file, []byte("logging.group.money: [billing, tax]\n"+yaml), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("logging.level: {orders: DEBUG, money: off, virga: warn}\n")
	svc := launch(t, ledger(http.NewServeMux()), "--spring.config.location="+file)
	store, billing := svc.NamedLogger("orders.store").With("a", 1), svc.NamedLogger("billing")
	expect := func(log *slog.Logger, want slog.Level) {
		t.Helper()
		if !log.Enabled(t.Context(), want) || log.Enabled(t.Context(), want-1) {
			t.Errorf("the level is not %v", want)
		}
	}
	expect(store, slog.LevelDebug)
	expect(billing, slog.LevelError+4)
	expect(svc.NamedLogger("ordersx"), slog.LevelInfo)
	svc.expect(t, "GET /actuator/loggers/orders.store", 200, `{"effectiveLevel":"DEBUG"}`)
	svc.expect(t, "GET /actuator/loggers/virga.client", 200, `{"effectiveLevel":"WARN"}`)
	svc.expect(t, "GET /actuator/loggers", 200, `"groups":{"money":{"configuredLevel":"OFF","members":["billing","tax"]}}`)
	svc.expect(t, "GET /actuator/loggers/nobody", 404, "")

	store.Debug("flat", "b", 2)
	store.WithGroup("g").Debug("nested", "b", 2)
	if log := svc.log.String(); !strings.Contains(log, "msg=flat a=1 b=2 logger=orders.store\n") ||
		!strings.Contains(log, "msg=nested a=1 logger=orders.store g.b=2\n") || strings.Contains(log, "listening") {
		t.Error("the log has the wrong lines")
	}

	svc.expect(t, `POST /actuator/loggers/money {"configuredLevel":"TRACE"}`, 204, "")
	svc.expect(t, `POST /actuator/loggers/money {"configuredLevel":"LOUD"}`, 400, "TRACE")
	svc.expect(t, `POST /actuator/loggers/money {}`, 403, "", forwarded)
	save("logging.level: {root: error, money: off}\n")
	svc.expect(t, "POST /actuator/refresh", 200, "")
	expect(store, slog.LevelError)
	expect(billing, slog.LevelDebug-4)
	svc.expect(t, `POST /actuator/loggers/billing {"configuredLevel":null}`, 204, "")
	expect(billing, slog.LevelError)

	save("logging.level.orders: loud\n")
	svc.expect(t, "POST /actuator/refresh", 422, "application.yml:2: logging.level.orders")
}

func TestAGivenLoggerKeepsItsLevel(t *testing.T) {
	t.Parallel()
	var log testkit.Log
	svc, err := service.New(t.Context(), "ledger",
		append(isolated(t, t.Output(), "--logging.level.orders=off"), service.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))...)
	if err != nil {
		t.Fatal(err)
	}
	defer svc.Close()
	svc.NamedLogger("orders").Info("paid")
	if !strings.Contains(log.String(), "msg=paid logger=orders") {
		t.Errorf("the log is %q", log.String())
	}
}
