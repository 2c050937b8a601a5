package dev

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"
)

// ownLabel labels the messages that are not about one service.
const ownLabel = "dev"

// These are ANSI style codes.
const bold, dim, red, yellow = "1", "2", "1;31", "33"

// A log merges what the fleet prints, behind a column of labels.
type log struct {
	color   bool
	columns map[string]string // by label

	mu  sync.Mutex
	out io.Writer
}

func newLog(out io.Writer, color bool, labels []string) *log {
	l := &log{out: out, color: color, columns: map[string]string{}}
	labels = append(slices.Clip(labels), ownLabel)
	width := 0
	for _, label := range labels {
		width = max(width, utf8.RuneCountInString(label))
	}
	hues := []string{"36", "35", "32", "34", "96", "95", "92", "94"}
	for i, label := range labels {
		l.columns[label] = l.style(hues[i%len(hues)], fmt.Sprintf("%-*s |", width, label))
	}
	return l
}

func (l *log) style(code, text string) string {
	if !l.color || code == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// print writes lines with no other output between them.
func (l *log) print(label string, lines ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	prefix := l.style(dim, time.Now().Format(time.TimeOnly)) + " " + l.columns[label] + " "
	_, _ = io.WriteString(l.out, prefix+strings.Join(lines, "\n"+prefix)+"\n") // there is nowhere to report a write error
}

// infof prints a message from virga itself, as opposed to a program's output.
func (l *log) infof(label, format string, args ...any) {
	l.message(label, bold, fmt.Sprintf(format, args...))
}

// errorf is like infof, for a problem that the user must fix.
func (l *log) errorf(label, format string, args ...any) {
	l.message(label, red, fmt.Sprintf(format, args...))
}

func (l *log) message(label, style, text string) {
	first, rest, _ := strings.Cut(text, "\n")
	l.print(label, append([]string{l.style(style, "==> "+first)}, indented(rest)...)...)
}

func indented(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, "    "+strings.TrimRight(line, "\r\n"))
	}
	return lines
}

// These match a record in slog's text format, and one of its attributes.
var (
	recordPattern    = regexp.MustCompile(`^time=\S+ level=([\w+-]+) msg=(` + valuePattern + `)((?: .*)?)$`)
	attributePattern = regexp.MustCompile(` ([^\s="]+)=(` + valuePattern + `)`)
	// routinePattern matches the lines that every service logs at start. They are
	// dropped, since the "ready" message gives the same facts with the right port.
	routinePattern = regexp.MustCompile(`^time=\S+ level=INFO msg=(listening address=\S+ url=|advertising address=|registered instance=|"connected to the bus" )`)
)

const valuePattern = `"(?:[^"\\]|\\.)*"|[^\s"]*`

// output prints a line of a program's output. It shortens log records, and
// leaves other lines unchanged.
func (l *log) output(label, line string) {
	if !routinePattern.MatchString(line) {
		l.print(label, l.render(line)...)
	}
}

func (l *log) render(line string) []string {
	parts := recordPattern.FindStringSubmatch(line)
	if parts == nil {
		return []string{line}
	}
	level, message := parts[1], parts[2]
	if text, err := strconv.Unquote(message); err == nil && !strings.ContainsFunc(text, unicode.IsControl) {
		message = text
	}
	var blocks []string
	attributes := attributePattern.ReplaceAllStringFunc(parts[3], func(attribute string) string {
		key, value, _ := strings.Cut(attribute[1:], "=")
		if text, _ := strconv.Unquote(value); strings.Contains(text, "\n") { // such as a stack
			blocks = append(blocks, indented(key+":\n"+printable(text))...)
			return ""
		}
		return " " + l.style(dim, key+"=") + value
	})
	style := map[string]string{"DEBUG": dim, "WARN": yellow, "ERROR": red}[level]
	return append([]string{l.style(style, fmt.Sprintf("%-5s", level)) + " " + message + attributes}, blocks...)
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// serverWriter returns the log writer for one of the platform's servers. It
// expects one record in each Write, and drops the shutdown messages.
func (l *log) serverWriter(label string) io.Writer {
	return writerFunc(func(record []byte) {
		if line := strings.TrimSuffix(string(record), "\n"); !strings.Contains(line, " level=INFO msg=stopp") {
			l.output(label, line)
		}
	})
}

type writerFunc func([]byte)

func (w writerFunc) Write(p []byte) (int, error) {
	w(p)
	return len(p), nil
}
