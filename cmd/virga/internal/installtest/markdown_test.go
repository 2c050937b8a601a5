package installtest

import (
	"regexp"
	"strings"
	"testing"
)

// A block is a page's fenced code.
type block struct{ language, text string }

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func blocks(page string) []block {
	var found []block
	for _, m := range fence.FindAllStringSubmatch(page, -1) {
		found = append(found, block{m[1], m[2]})
	}
	return found
}

// shows reports whether each line of want is a whole line of got, in order.
// Three dots stand for any text, and a run of spaces for any other.
func shows(got, want string) bool {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	lines := strings.Split(got, "\n")
	for line := range strings.Lines(want) {
		if line = squeeze(line); line == "" {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + "$")
		for len(lines) > 0 && !pattern.MatchString(squeeze(lines[0])) {
			lines = lines[1:]
		}
		if len(lines) == 0 {
			return false
		}
		lines = lines[1:]
	}
	return true
}

func TestShownOutputMustReallyAppear(t *testing.T) {
	const got = "ok  \tshop\t0.2s\nhello\nbye"
	for want, ok := range map[string]bool{
		"ok shop ...\nbye\n": true,
		"bye\nhello":         false,
		"hello\nhello":       false,
		"hell":               false,
		"h.llo":              false,
	} {
		if shows(got, want) != ok {
			t.Errorf("shows(%q) = %v", want, !ok)
		}
	}
}

// patch applies a diff block. A line "+++ FILE" starts a file, and "@@" another
// place in it. Each place's old lines must occur there exactly once.
func (s *shell) patch(diff string) {
	s.t.Helper()
	for _, file := range strings.Split("\n"+diff, "\n+++ ")[1:] {
		name, hunks, _ := strings.Cut(strings.TrimSuffix(file, "\n")+"\n", "\n")
		text := "\n" + s.read(name)
		for hunk := range strings.SplitSeq(hunks, "@@\n") {
			before, after := "\n", "\n"
			for line := range strings.Lines(hunk) {
				if line == "\n" {
					line = " \n"
				}
				if line[0] != '+' {
					before += line[1:]
				}
				if line[0] != '-' {
					after += line[1:]
				}
			}
			if n := strings.Count(text, before); n != 1 {
				s.t.Fatalf("%s has these lines %d times:%s", name, n, before)
			}
			text = strings.Replace(text, before, after, 1)
		}
		s.write(name, text[1:])
	}
}
