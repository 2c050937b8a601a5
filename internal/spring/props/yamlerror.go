package props

import (
	"bytes"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlMessage    = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	bareCipher     = regexp.MustCompile(`(?m)^[^#\n]*[:-] +\{cipher\}`)
	spaceInLayout  = regexp.MustCompile(`(?m)^[ -]*(?:[\w.-]+:)?\x{a0}`)
	spaceInScalars = regexp.MustCompile(`^(?:-|[\w.-]+:)?\x{a0}|\x{a0}$`)
)

// misplacedSpace reports whether a no-break space has turned indentation, a
// list item or a key into part of an unquoted text.
func misplacedSpace(n *yaml.Node) bool {
	return n.Style == 0 && strings.Contains(n.Value, "\u00a0") && spaceInScalars.MatchString(n.Value)
}

// syntaxError finds the line of a fault, and explains the slips that are
// common in Spring files.
func syntaxError(text []byte, err error) *Error {
	parts := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	problem := parts[2]
	if line == 0 || strings.HasPrefix(problem, "did not find expected") {
		line = max(line, firstFailingLine(text, err))
	}
	if at := spaceInLayout.FindIndex(text); at != nil {
		return &Error{Line: lineAt(text, at[0]), Err: errNoBreakSpace}
	}
	switch at := bareCipher.FindIndex(text); {
	case strings.HasPrefix(problem, "unknown anchor"):
		// The name is left out: it may be a password that starts with a star.
		problem = "an alias names no anchor; put a value that starts with * in quotes"
	case at != nil && strings.HasPrefix(problem, "did not find expected"):
		line, problem = lineAt(text, at[0]), "put a value that starts with {cipher} in quotes"
	case strings.Contains(problem, "cannot start any token") && hasBuildToken(text, line):
		return errorAt(line, "invalid YAML: %w", ErrBuildToken)
	case strings.Contains(problem, "cannot start any token"):
		problem += "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	case problem == "did not find expected key":
		problem += "; check the indentation and the quotes"
	case problem == "did not find expected alphabetic or numeric character":
		problem = "put a value that starts with * or & in quotes"
	}
	return errorAt(line, "invalid YAML: %s", problem)
}

// firstFailingLine returns how many lines of text it takes to get the same
// error. For wrong indentation the library names the start of the enclosing
// block, which may be pages away, and for some faults it names no line.
func firstFailingLine(text []byte, want error) int {
	const affordable = 256 << 10
	if len(text) > affordable {
		return 0
	}
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		decoder := yaml.NewDecoder(bytes.NewReader(text[:ends[i]]))
		for {
			if err := decoder.Decode(new(yaml.Node)); err != nil {
				return err.Error() == want.Error()
			}
		}
	})
}
