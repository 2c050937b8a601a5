package installtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAwkwardNamesCompile(t *testing.T) {
	s := newShell(t)
	s.installFromCheckout()
	for _, args := range []string{"func", "http", "greeting", "service", "main", "a-1-test --module=shop/v2"} {
		s.run("virga new " + args)
		s.in(strings.Fields(args)[0]).run("go vet ./...")
	}
}

func TestAColleagueNeedsOnlyTheRepository(t *testing.T) {
	needGit(t)
	s := newShell(t)
	s.installFromCheckout()
	s.run("virga new orders")
	for _, line := range []string{"git init", "git add --all", "git commit --message first"} {
		s.in("orders").run(line)
	}
	s.run("git clone orders clone")
	s.run("git clone --config core.autocrlf=true orders crlf")
	s.check(os.RemoveAll(s.path("orders")))

	s.in("crlf").run("virga use") // the copy does not seem edited
	s.check(os.Remove(s.path("clone/ordersapi/virga_gen.go")))
	// "go tool" builds without -trimpath, so it shares the cache of ordinary builds.
	clone := s.in("clone")
	clone.in(".", "CGO_ENABLED="+os.Getenv("CGO_ENABLED")).run("go generate ./...")
	if changes := clone.run("git status --porcelain"); changes != "" {
		t.Errorf("go generate changed the project:\n%s", changes)
	}
	if out := clone.in(".", "CGO_ENABLED="+os.Getenv("CGO_ENABLED")).run("go tool virgagen --check ./..."); out != "" {
		t.Errorf("virgagen --check printed:\n%s", out)
	}
	clone.runImage()
}

// runImage takes the steps of a project's Dockerfile without Docker, and calls
// the service that results.
func (s *shell) runImage() {
	s.t.Helper()
	image := s.in(s.t.TempDir())
	var program, exposed string
	for line := range strings.Lines(strings.ReplaceAll(s.read("Dockerfile"), "\\\n", "")) {
		words := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return strings.HasPrefix(word, "--") })
		switch {
		case len(words) == 0:
		case words[0] == "RUN":
			at := slices.Index(words, "-o") + 1
			program = filepath.Base(words[at])
			words[at] = image.path(program + ".exe") // any system runs this name
			s.in(".", words[1]).run(words[2], words[3:]...)
		case words[0] == "COPY" && strings.Contains(words[1], "*"):
			names, err := filepath.Glob(s.path(words[1]))
			s.check(err)
			for _, name := range names {
				image.write(filepath.Base(name), s.read(name))
			}
		case words[0] == "ENV":
			image = image.in(".", words[1:]...)
		case words[0] == "EXPOSE":
			exposed = words[1]
		}
	}

	var keys map[string]any
	s.check(json.Unmarshal([]byte(image.run("virga config print")), &keys))
	if keys["server.address"] != "0.0.0.0" || keys["server.port"] != exposed || keys["app.greeting"] == nil {
		s.t.Errorf("the image exposes port %s, and has the configuration %v", exposed, keys)
	}
	registry := s.startRegistry()
	address, port := s.freePort()
	image.in(".", "EUREKA_CLIENT_SERVICEURL_DEFAULTZONE=http://"+registry+"/eureka/").start("./"+program+".exe --server.address=127.0.0.1", port)
	s.await(`{"message":"Hello, Ada!"}`, curl(address+"/hello/Ada"))
	s.await("..."+strings.ToUpper(strings.TrimPrefix(strings.Fields(s.read("go.mod"))[1], "example.com/"))+"...", curl(registry+"/eureka/apps"))
}

// startRegistry returns the address of a running registry.
func (s *shell) startRegistry() string {
	s.t.Helper()
	address, port := s.freePort()
	s.in(s.t.TempDir()).start("virga registry", port)
	s.await("...UP...", curl(address+"/actuator/health"))
	return address
}
