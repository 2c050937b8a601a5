// Package resilience4j compares virga with Resilience4j in a Spring Boot application.
package resilience4j

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/resilience"
)

// twins are the Java application, and what virga has read from the same file.
type twins struct {
	generation spring.Generation
	java       string // its URL
	backend    string // answers /STATUS with that status
	file       string
	config     resilience.Config
}

func TestTwins(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
	}))
	defer backend.Close()
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		yaml := feignKeys + randomKeys(rand.New(rand.NewPCG(4, 19)), g)
		file := filepath.Join(t.TempDir(), "application.yml")
		if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
			t.Fatal(err)
		}
		snapshot, err := configcenter.Parse(file, yaml)
		if err != nil {
			t.Fatal(err)
		}
		config, err := springkeys.Read(snapshot, springkeys.Commands)
		if err != nil {
			t.Fatal(err)
		}
		registries := startRegistries(t)
		java := g.Start(t, "app", append(registries.javaKeys(), "spring.config.location="+file, "backend="+backend.URL)...)
		w := twins{g, java.URL, backend.URL, file, config}
		t.Run("configuration", w.compareConfiguration)
		t.Run("named configs", w.compareNamedConfigs)
		t.Run("exceptions", w.compareExceptions)
		t.Run("breakers", w.compareBreakers)
		t.Run("OpenFeign", w.compareFeign)
		t.Run("dashboard", func(t *testing.T) { w.watch(t, registries) })
	})
}

// fetch gets url, or posts body as JSON unless it is nil.
func fetch(t *testing.T, url string, body any) string {
	t.Helper()
	method, content := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		content, _ = json.Marshal(body)
	}
	req, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(content))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v: %s", url, resp.Status, err, answer)
	}
	return string(answer)
}

func fetchJSON[T any](t *testing.T, url string, body any) (value T) {
	t.Helper()
	if err := json.NewDecoder(strings.NewReader(fetch(t, url, body))).Decode(&value); err != nil {
		t.Fatalf("%s: %v", url, err)
	}
	return value
}
