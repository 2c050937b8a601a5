package gen

import "testing"

func TestPatternsAreWrittenForJavaScript(t *testing.T) {
	for pattern, want := range map[string]string{
		`^\d{4}\\x{2}\p{L}\x41$`:   `^\d{4}\\x{2}\p{L}\x41$`,
		`[\x{4e00}-\x{9fa5}\x{9}]`: `[\u4e00-\u9fa5\u0009]`,
		`\A(?P<n>a)(?:b)\z`:        `^(?<n>a)(?:b)$`,
		`[^]]+`:                    "",
		`(?i)a`:                    "",
		`[[:alpha:]]`:              "",
		`\p{Han}`:                  "",
		`\pL`:                      "",
		`\Qa.b\E`:                  "",
		`\x{1f600}`:                "",
	} {
		var s schema
		if s.setPattern(pattern, false); s.Pattern != want || (want == "") != (s.Description != "") {
			t.Errorf("%s: got %q with the description %q, want %q", pattern, s.Pattern, s.Description, want)
		}
	}
}
