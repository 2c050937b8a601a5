package installtest

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/cmd/virga/internal/dev"
	"github.com/virga/virga/internal/test/testkit"
)

// The install tests follow the tutorial, and the guide to testing that continues it.
func TestTheGuidesWork(t *testing.T) {
	needGit(t)
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	s := newShell(t)
	s.installFromCheckout()
	for _, name := range []string{"call-a-service", "config-server", "gateway", "grpc", "one-package"} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath("grpcurl"); err != nil && name == "grpc" && os.Getenv("CI") == "" {
				t.Skip("grpcurl is not installed")
			}
			s := s.in(t.TempDir())
			s.t = t
			s.follow(name)
		})
	}
}

// A reader follows one guide.
type reader struct {
	*shell

	ports map[string]string // from a port in the guide to the free one that replaces it
	jobs  []*job
}

// follow does all that the blocks of a guide say:
//
//   - console: each "$ " line is run, and must print the lines shown below it;
//   - diff: is applied;
//   - go, yaml: is written to the file that its first line names.
//
// The one change is that every port is replaced with a free one.
func (s *shell) follow(guide string) {
	s.t.Helper()
	r := &reader{shell: s, ports: map[string]string{}}
	for _, b := range blocks(s.checkout().read("docs/guides/" + guide + ".md")) {
		switch b.language {
		case "diff":
			s.patch(b.text)
		case "go", "yaml":
			comment, text, _ := strings.Cut(r.withFreePorts(b.text), "\n")
			s.write(strings.TrimLeft(comment, "/# "), strings.TrimPrefix(text, "\n"))
		case "console":
			for _, step := range strings.Split("\n"+b.text, "\n$ ")[1:] {
				line, want, _ := strings.Cut(r.withFreePorts(step), "\n")
				r.enter(line, want)
			}
		default:
			s.t.Fatalf("the guide has a %q block, which nothing checks:\n%s", b.language, b.text)
		}
	}
	for _, j := range slices.Backward(r.jobs) {
		j.stop()
	}
}

// enter runs one command line, which must print want.
func (r *reader) enter(line, want string) {
	r.t.Helper()
	switch {
	case strings.HasPrefix(line, "virga dev "):
		r.await(want, r.startDev(line).String)
	case strings.HasSuffix(line, " &"):
		r.startInBackground(strings.TrimSuffix(line, " &"))
	case strings.HasPrefix(line, "kill %"):
		n, err := strconv.Atoi(strings.TrimPrefix(line, "kill %"))
		r.check(err)
		r.jobs[n-1].stop()
	case strings.HasPrefix(line, "curl ") && len(strings.Fields(line)) == 2:
		r.await(want, curl(strings.TrimPrefix(line, "curl ")))
	case strings.HasPrefix(line, "curl "):
		r.await(want, func() string {
			out, _ := r.command(r.t.Context(), line, "--no-progress-meter", "--noproxy", "*").CombinedOutput() // a failure shows in out
			return string(out)
		})
	case strings.HasPrefix(line, "grpcurl "):
		r.await(want, func() string {
			out, _ := r.command(r.t.Context(), strings.ReplaceAll(line, "'", "")).CombinedOutput() // a failure shows in out
			return string(out)
		})
	default:
		if got := r.run(line); !shows(got, want) {
			r.t.Fatalf("%s printed:\n%s\nbut the guide shows:\n%s", line, got, want)
		}
	}
}

var fixedPort = regexp.MustCompile(`(localhost:|127\.0\.0\.1:|port=)(\d{4})\b`)

func (r *reader) withFreePorts(text string) string {
	return fixedPort.ReplaceAllStringFunc(text, func(match string) string {
		parts := fixedPort.FindStringSubmatch(match)
		return parts[1] + r.portFor(parts[2])
	})
}

func (r *reader) portFor(port string) string {
	if r.ports[port] == "" {
		r.ports[port] = fmt.Sprint(testkit.FreePort(r.t))
	}
	return r.ports[port]
}

// startInBackground moves virga's servers off their default ports.
func (r *reader) startInBackground(line string) {
	r.t.Helper()
	for _, server := range dev.Servers() {
		if strings.HasPrefix(line, "virga "+server.Name) {
			line += " --server.port=" + r.portFor(fmt.Sprint(server.Port))
		}
	}
	r.jobs = append(r.jobs, r.start(line))
}

var gatewayReady = regexp.MustCompile(`gateway +\| ==> ready at http://\S+:(\d+)\n`)

// startDev returns once the gateway is ready.
func (r *reader) startDev(line string) *job {
	r.t.Helper()
	for _, server := range dev.Servers() {
		line += " --" + server.Name + "-port=0"
	}
	j := r.start(line)
	r.jobs = append(r.jobs, j)
	r.await("... gateway | ==> ready at ...", j.String)
	r.ports["8080"] = gatewayReady.FindStringSubmatch(j.String())[1]
	return j
}
