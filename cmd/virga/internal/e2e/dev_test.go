//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/virga/virga/cmd/virga/internal/dev"
	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/test/testkit"
)

// devService answers with what each kind of source and configuration gave it.
// It has flags of its own, and a child that it never stops.
const devService = `package main

import (
	"embed"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"

	"example.test/shop/words"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/service"
)

//go:embed pages
var pages embed.FS

type settings struct {
	Shared, Own string
	Limit       int
}

func main() {
	flag.Parse()
	child := exec.Command("sleep", "300")
	if err := child.Start(); err != nil {
		panic(err)
	}
	fmt.Println("pids", os.Getpid(), child.Process.Pid)
	// STARTING
	service.Main(service.App{Name: "NAME", Build: func(svc *service.Service) (http.Handler, error) {
		live, err := configcenter.Bind(svc.Config(), "shop", settings{})
		mux := http.NewServeMux()
		mux.HandleFunc("/say", func(w http.ResponseWriter, _ *http.Request) {
			page, _ := pages.ReadFile("pages/home.txt")
			fmt.Fprintln(w, "main-1", words.Word, string(page), live.Get().Shared, live.Get().Own)
		})
		mux.HandleFunc("/ask/{name}", func(w http.ResponseWriter, r *http.Request) {
			if resp, err := (&http.Client{Transport: svc.Client()}).Get("http://" + r.PathValue("name") + "/say"); err == nil {
				defer resp.Body.Close()
				io.Copy(w, resp.Body)
			}
		})
		mux.HandleFunc("/crash", func(http.ResponseWriter, *http.Request) { os.Exit(3) })
		return mux, err
	}})
}
`

// A workspace is a user's module, and "virga dev" running in it.
type workspace struct {
	t         *testing.T
	dir, temp string
	*server
	read int // lines of the log that expect has passed
}

func newWorkspace(t *testing.T, services ...string) *workspace {
	w := &workspace{t: t, dir: t.TempDir(), temp: t.TempDir(), server: &server{}}
	root, err := filepath.Abs(filepath.Join("..", "..", "..", ".."))
	if err != nil {
		t.Fatal(err)
	}
	const virga = "github.com/virga/virga"
	w.write("go.sum", w.text(filepath.Join(root, "go.sum")))
	w.write("go.mod", strings.Replace(w.text(filepath.Join(root, "go.mod")), "module "+virga, "module example.test/shop", 1)+
		fmt.Sprintf("\nrequire (\n%s v0.0.0\nexample.test/lib v0.0.0\n)\nreplace %[1]s => %q\nreplace example.test/lib => ./lib\n", virga, root))
	w.write("lib/go.mod", "module example.test/lib\n")
	w.write("lib/lib.go", "package lib\n\nconst Word = \"lib-1\"\n")
	w.write("words/words.go", "package words\n\nimport \"example.test/lib\"\n\nconst Word = \"words-1 \" + lib.Word\n")
	for _, name := range services {
		w.write(name+"/main.go", strings.Replace(devService, "NAME", name, 1))
		w.write(name+"/pages/home.txt", "page-1")
	}
	return w
}

func (w *workspace) text(path string) string {
	w.t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		w.t.Fatal(err)
	}
	return string(data)
}

func (w *workspace) write(name, text string) {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		w.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		w.t.Fatal(err)
	}
}

func (w *workspace) edit(name, from, to string) {
	w.t.Helper()
	w.write(name, strings.Replace(w.text(filepath.Join(w.dir, name)), from, to, 1))
}

func freeDevPorts() (flags []string) {
	for _, s := range dev.Servers() {
		flags = append(flags, "--"+s.Name+"-port=0")
	}
	return flags
}

// startDev returns the gateway's URL.
func (w *workspace) startDev(args ...string) string {
	w.t.Helper()
	cmd := command(w.t, "virga dev", append(freeDevPorts(), args...)...)
	cmd.Dir = w.dir
	cmd.Env = append(cmd.Env, "TMPDIR="+w.temp, "GOWORK=off", "GOFLAGS=-ldflags=-s") // links faster
	var err error
	if w.Process, err = proc.Launch("virga dev", cmd, func(l proc.Line) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.log = append(w.log, l.Raw)
	}); err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() {
		_ = w.Stop(w.t.Context())
		if w.t.Failed() || testing.Verbose() {
			w.t.Log("\n" + strings.Join(w.log, "\n"))
		}
		w.awaitNothingLeft()
	})
	return w.expect(`gateway +\| ==> ready at (\S+)`)
}

// expect waits for a line after the last one expected, and returns the
// pattern's last group. It allows for builds from an empty cache.
func (w *workspace) expect(pattern string) string {
	w.t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(3 * testkit.MaxWait); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		w.mu.Lock()
		lines := w.log
		w.mu.Unlock()
		for i := w.read; i < len(lines); i++ {
			if groups := re.FindStringSubmatch(lines[i]); groups != nil {
				w.read = i + 1
				return groups[len(groups)-1]
			}
		}
	}
	w.t.Fatalf("no line matches %s", pattern)
	return ""
}

func (w *workspace) says(url, want string) {
	w.t.Helper()
	if status, body := request(w.t, http.MethodGet, url); status != http.StatusOK || !strings.Contains(body, want) {
		w.t.Errorf("GET %s = %d %q, want %q", url, status, body, want)
	}
}

// survivors returns the services' processes, and their children, that still run.
func (w *workspace) survivors() (pids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, line := range w.log {
		_, list, _ := strings.Cut(line, "| pids ")
		for pid := range strings.FieldsSeq(list) {
			if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

func (w *workspace) leftovers() []os.DirEntry {
	entries, _ := os.ReadDir(w.temp)
	return entries
}

func (w *workspace) awaitNothingLeft() {
	w.t.Helper()
	testkit.Eventually(w.t, "no process or file to be left", func() bool { return len(w.survivors())+len(w.leftovers()) == 0 })
}

// keepPosting sends POSTs, which nothing may resend, until stop is called.
func (w *workspace) keepPosting(urls ...string) (stop func()) {
	var done atomic.Bool
	var callers sync.WaitGroup
	for _, url := range urls {
		callers.Go(func() {
			for tick := time.Tick(10 * time.Millisecond); !done.Load(); <-tick {
				if status, body := request(w.t, http.MethodPost, url); status != http.StatusOK {
					w.t.Errorf("POST %s = %d %s", url, status, body)
					return
				}
			}
		})
	}
	stop = func() {
		done.Store(true)
		callers.Wait()
	}
	return stop
}

func TestDevReplacesAServiceWithoutFailingACall(t *testing.T) {
	w := newWorkspace(t, "orders")
	direct := fmt.Sprint("http://127.0.0.1:", testkit.FreePort(t))
	w.write("orders/application.yml", "server.port: "+direct[strings.LastIndex(direct, ":")+1:])
	gateway := w.startDev("orders")
	say := gateway + "/orders/say"
	w.expect(`orders +\| ==> ready at ` + direct + `, through the gateway at ` + gateway + `/orders/ `)
	w.says(say, "main-1 words-1 lib-1 page-1")
	stop := w.keepPosting(say, direct+"/say")
	defer stop()

	for _, name := range []string{"orders/.main.go.swp", "orders/main.go~", "orders/.#main.go", "orders/main_test.go", "orders/pages/home.txt~", "orders/notes.md"} {
		w.write(name, "package main")
	}
	for _, change := range [][3]string{
		{"words/words.go", "words-1", "words-2"},
		{"lib/lib.go", "lib-1", "lib-2"},
		{"orders/pages/home.txt", "page-1", "page-2"},
	} {
		w.edit(change[0], change[1], change[2])
		if changed := w.expect(`==> (.*) changed; building`); changed != change[0] {
			t.Errorf("rebuilt for %s, want %s", changed, change[0])
		}
		w.expect(`orders +\| ==> ready`)
		w.says(say, change[2])
		awaitBody(t, direct+"/say", change[2])
	}

	w.edit("orders/main.go", "// STARTING", "undefinedThing()")
	w.expect(`==> the build failed; the old process keeps running`)
	w.expect(`orders +\| +orders/main.go:\d+:\d+: undefined: undefinedThing`)
	w.edit("orders/main.go", "undefinedThing()", "// STARTING")
	w.expect(`==> the program is the same`)

	w.edit("orders/main.go", "// STARTING", `panic("no database")`)
	w.expect(`orders +\| panic: no database`)
	w.expect(`==> it ended at start \(exit status 2\); the old process keeps running`)
	stop()
	testkit.Eventually(t, "one process and its child to remain", func() bool { return len(w.survivors()) == 2 })

	if err := w.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	w.expect(`dev +\| ==> stopping`)
	w.expect(`orders +\| INFO  stopped`)
	<-w.Done()
	if err := w.Stop(t.Context()); err != nil || len(w.leftovers()) > 0 {
		t.Errorf("ended with %v, and left %v", err, w.leftovers())
	}
	for _, line := range w.log {
		if !regexp.MustCompile(`^\d\d:\d\d:\d\d \S+ *\| `).MatchString(line) || strings.Index(line, "|") != strings.Index(w.log[0], "|") || strings.Contains(line, "WARN") {
			t.Errorf("stray line %q", line)
		}
	}
}

func TestDevWiresAndConfiguresServicesAndSurvivesTheirFaults(t *testing.T) {
	w := newWorkspace(t, "orders", "billing")
	taken := testkit.Listen(t).Addr().String()
	production := strings.ReplaceAll(`
server.port: PORT
logging.level.root: error
eureka.client.service-url.defaultZone: http://127.0.0.1:PORT/eureka/
eureka.instance.instance-id: the-one
spring.cloud.consul: {host: 127.0.0.1, port: PORT}
spring.cloud.config: {uri: "http://127.0.0.1:PORT", fail-fast: true}
virga.bus.url: 127.0.0.1:PORT
shop.own: own-1
`, "PORT", taken[strings.LastIndex(taken, ":")+1:])
	w.write("orders/application.yml", production)
	w.write("config-repo/application.yml", "shop.shared: shared-1")
	w.write("config-repo/billing.yml", "shop.limit: banana")
	w.edit("billing/main.go", `"flag"`, `"flag"; _ "example.test/shop/later"`)
	w.write("billing/new_test.go", "")
	gateway := w.startDev("orders", "./billing/")
	dashboard := w.expect(`dashboard +\| ==> ready at (\S+)`)

	w.expect(`billing +\| ==> the build failed; it will start once that is mended`)
	w.write("later/later.go", "package later\n")
	w.expect(`billing +\| ==> later/later.go changed`)
	w.expect(`billing +\| +billing/new_test.go:1:1: expected 'package'`)
	w.write("billing/new_test.go", "package main\n")
	w.expect(`billing +\| billing: .*billing.yml:1: shop.limit`)
	w.expect(`billing +\| ==> it ended at start`)
	w.write("config-repo/billing.yml", "shop.own: billed")
	w.expect(`billing +\| ==> ready`)
	awaitBody(t, gateway+"/orders/say", "shared-1 own-1")
	w.says(gateway+"/orders/ask/billing", "shared-1 billed")
	awaitBody(t, dashboard+"/api/view", `"from":"orders","to":"billing"`)
	testkit.Eventually(t, "word of the taken port", func() bool { return w.logged("which its configuration names: bind: address already in use") == 1 })

	w.write("config-repo/application.yml", "shop.shared: shared-2")
	w.expect(`config +\| ==> config-repo/application.yml changed; refreshed billing, gateway, orders`)
	w.says(gateway+"/orders/say", "shared-2")
	w.write("config-repo/orders.yml", "shop.limit: many")
	w.expect(`config +\| ==> config-repo/orders.yml changed, but not for orders: .*orders.yml:1: shop.limit`)
	w.write("config-repo/orders.yml", "shop.limit: 3")
	w.expect(`refreshed billing, gateway, orders`)

	free := strconv.Itoa(testkit.FreePort(t))
	w.write("orders/application.yml", strings.Replace(production, "own-1", "own-2", 1)+"management.server.port: "+free)
	awaitBody(t, gateway+"/orders/say", "own-2")
	awaitBody(t, "http://127.0.0.1:"+free+"/actuator/health", "UP")
	if starts := w.logged("| pids "); starts != 3 {
		t.Errorf("%d processes were started, want 3: configuration restarts nothing that runs", starts)
	}

	request(t, http.MethodPost, gateway+"/billing/crash")
	w.expect(`billing +\| ==> it ended \(exit status 3\)`)
	testkit.Eventually(t, "the registry to drop it", func() bool {
		status, _ := request(t, http.MethodPost, gateway+"/billing/say")
		return status == http.StatusNotFound || status == http.StatusServiceUnavailable
	})
	w.write("billing/application.yml", "# saved")
	w.expect(`billing +\| ==> ready`)
	w.says(gateway+"/billing/say", "billed")

	// A kill, in the middle of a build.
	w.edit("words/words.go", "words-1", "words-2")
	w.expect(`changed; building`)
	testkit.Eventually(t, "the go command's files", func() bool {
		work, _ := filepath.Glob(filepath.Join(w.temp, "*", "go-*", "*"))
		return len(work) > 0
	})
	if err := w.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	w.awaitNothingLeft()
}

func TestDevSaysWhatIsWrongInOneLine(t *testing.T) {
	taken := testkit.Listen(t).Addr().String()
	port := taken[strings.LastIndex(taken, ":")+1:]
	cases := map[string][]string{
		"nowhere: no such file":          {"nowhere"},
		". holds no Go program":          {"."},
		"elsewhere: no such file":        {"--config-repo", "elsewhere"},
		"virga.dev.gatway.port: virga d": {"--virga.dev.gatway.port=1"},
	}
	for _, s := range dev.Servers() {
		cases[fmt.Sprintf("%s is in use; choose another port with --%s-port=", taken, s.Name)] = []string{"--" + s.Name + "-port", port}
	}
	for want, args := range cases {
		stdout, stderr, code := run(t, "virga dev", append(freeDevPorts(), args...)...)
		if code != 1 || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%v: exit %d with %q and %q, want 1 and one line with %q", args, code, stdout, stderr, want)
		}
	}
	for _, arg := range []string{"--server.port=0", "--gatway-port=0", "--gateway-port=70000"} {
		if _, stderr, code := run(t, "virga dev", append(freeDevPorts(), arg)...); code != 2 {
			t.Errorf("%s: exit %d with %q, want 2", arg, code, stderr)
		}
	}
}
