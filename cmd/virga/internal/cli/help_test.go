package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func runLine(ctx context.Context, line string, more ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = Run(ctx, append(strings.Fields(line), more...), &out, &errs)
	return code, out.String(), errs.String()
}

// visibleCommands maps each command's words, such as "config serve", to it.
func visibleCommands() map[string]*cobra.Command {
	root := &cobra.Command{Use: "virga"}
	root.AddCommand(commands()...)
	found := map[string]*cobra.Command{}
	for queue := slices.Clone(root.Commands()); len(queue) > 0; queue = queue[1:] {
		if cmd := queue[0]; !cmd.Hidden {
			found[strings.TrimPrefix(cmd.CommandPath(), "virga ")] = cmd
			queue = append(queue, cmd.Commands()...)
		}
	}
	return found
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	for words, cmd := range visibleCommands() {
		if cmd.Short == "" || !cmd.HasSubCommands() && !strings.Contains(cmd.Example, "virga "+words) {
			t.Errorf("%s lacks a summary or an example of itself", words)
		}
		for _, line := range []string{words + " --help", words + " -h", "help " + words} {
			if code, out, errs := runLine(t.Context(), line); code != 0 || errs != "" || !strings.Contains(out, cmd.UseLine()) || !strings.Contains(out, cmd.Example) {
				t.Errorf("%s: exit %d\n%s%s", line, code, out, errs)
			}
		}
		// Keys have dots. Any other flag that an example shows must exist.
		for example := range strings.Lines(cmd.Example) {
			_, rest, _ := strings.Cut(example, "virga "+words+" ")
			rest, _, _ = strings.Cut(rest, "|")
			for word := range strings.FieldsSeq(rest) {
				flag, _, _ := strings.Cut(word, "=")
				if name, long := strings.CutPrefix(flag, "--"); long && name != "" && !strings.Contains(name, ".") && cmd.Flag(name) == nil && !cmd.HasSubCommands() {
					t.Errorf("an example of %s has the unknown flag %s", words, flag)
				}
			}
		}
	}
}

func TestMistakesInTheCommandLineExitWithTwo(t *testing.T) {
	t.Chdir(t.TempDir())
	lines := []string{"nonesuch", "--nonesuch", "help nonesuch", "help config nonesuch", "completion nonesuch", "new", "new a b", "new Orders", "new a --module=/"}
	for words, cmd := range visibleCommands() {
		lines = append(lines, words+" --nonesuch")
		if cmd.HasSubCommands() {
			lines = append(lines, words+" nonesuch")
		}
	}
	for _, line := range lines {
		if code, out, errs := runLine(t.Context(), line); code != exitUsage || out != "" || !strings.Contains(errs, "--help' for usage") {
			t.Errorf("%s: exit %d\n%s%s", line, code, out, errs)
		}
	}
}

func TestFailureAndInterruptionHaveTheirExitCodes(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.MkdirAll("taken/src", 0o777); err != nil {
		t.Fatal(err)
	}
	if code, out, errs := runLine(t.Context(), "new taken"); code != exitFailure || out != "" || errs != "virga new: taken is not empty: it holds src\n" {
		t.Errorf("exit %d\n%s%s", code, out, errs)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if code, out, errs := runLine(ctx, "new orders"); code != exitInterrupted || out+errs != "" {
		t.Errorf("exit %d\n%s%s", code, out, errs)
	}
}

func TestShellsCanCompleteEveryCommand(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if code, script, _ := runLine(t.Context(), "completion "+shell); code != 0 || !strings.Contains(script, cobra.ShellCompRequestCmd) {
			t.Errorf("%s: exit %d\n%s", shell, code, script)
		}
	}
	for words, cmd := range visibleCommands() {
		_, offered, _ := runLine(t.Context(), cobra.ShellCompNoDescRequestCmd+" "+strings.TrimSuffix(words, cmd.Name()), cmd.Name()[:1])
		if !slices.Contains(strings.Fields(offered), cmd.Name()) {
			t.Errorf("%s is not among %q", words, offered)
		}
	}
	if _, offered, _ := runLine(t.Context(), cobra.ShellCompNoDescRequestCmd+" demo --sc"); !strings.HasPrefix(offered, "--scale\n") {
		t.Errorf("--scale is not among %q", offered)
	}
}

func TestVersionIsACommandAndAFlag(t *testing.T) {
	for _, line := range []string{"version", "--version"} {
		if code, out, _ := runLine(t.Context(), line); code != 0 || out != versionLine() {
			t.Errorf("%s: exit %d, %q", line, code, out)
		}
	}
}

func TestAKeyWithoutAnEqualsSignIsExplained(t *testing.T) {
	code, _, errs := runLine(t.Context(), "registry --server.port 9000")
	if code != exitUsage || !strings.Contains(errs, "write --server.port=VALUE") {
		t.Errorf("exit %d: %s", code, errs)
	}
}
