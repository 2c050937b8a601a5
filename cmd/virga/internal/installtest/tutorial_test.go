package installtest

import (
	"regexp"
	"strings"

	"github.com/virga/virga/cmd/virga/internal/dev"
)

// followTutorial does all that the tutorial's blocks say:
//
//   - console: each "$ " line is run, and must print the lines shown below it;
//   - diff: is applied;
//   - go: is written to the file that its first line names.
//
// The one change is that virga dev takes free ports.
func (s *shell) followTutorial() {
	s.t.Helper()
	var fleet *job
	var gateway string
	for _, b := range blocks(s.checkout().read("docs/tutorial.md")) {
		switch b.language {
		case "diff":
			s.patch(b.text)
		case "go":
			comment, text, _ := strings.Cut(b.text, "\n\n")
			s.write(strings.TrimPrefix(comment, "// "), text)
		case "console":
			for _, step := range strings.Split("\n"+b.text, "\n$ ")[1:] {
				line, want, _ := strings.Cut(step, "\n")
				if path, ok := strings.CutPrefix(line, "curl localhost:8080"); ok {
					s.await(want, curl(gateway+path))
				} else if strings.HasPrefix(line, "virga dev ") {
					fleet, gateway = s.startDev(line)
					s.await(want, fleet.String)
				} else if got := s.run(line); !shows(got, want) {
					s.t.Fatalf("%s printed:\n%s\nbut the tutorial shows:\n%s", line, got, want)
				}
			}
		default:
			s.t.Fatalf("the tutorial has a %q block, which nothing checks:\n%s", b.language, b.text)
		}
	}
	if fleet == nil {
		s.t.Fatal("the tutorial never runs virga dev")
	}
	fleet.stop()
}

var gatewayReady = regexp.MustCompile(`gateway +\| ==> ready at http://(\S+)\n`)

// startDev returns the running command and its gateway's address.
func (s *shell) startDev(line string) (*job, string) {
	s.t.Helper()
	for _, server := range dev.Servers() {
		line += " --" + server.Name + "-port=0"
	}
	j := s.start(line)
	s.await("... gateway | ==> ready at ...", j.String)
	return j, gatewayReady.FindStringSubmatch(j.String())[1]
}
