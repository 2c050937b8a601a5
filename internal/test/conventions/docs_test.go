package conventions

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// anchors returns the fragments that a page's headings can be linked by.
func anchors(page string) map[string]bool {
	found := map[string]bool{}
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllStringSubmatch(page, -1) {
		found[strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")] = true
	}
	return found
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	const readme = "../../../README.md"
	var pages []string
	for _, pattern := range []string{"../../../docs/*.md", "../../../docs/guides/*.md"} {
		found, err := filepath.Glob(pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("no pages match %s: %v", pattern, err)
		}
		pages = append(pages, found...)
	}
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	inReadme := map[string]bool{}
	for _, page := range append([]string{readme}, pages...) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(string(text), ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			inReadme[target] = inReadme[target] || page == readme
			content, _ := os.ReadFile(target)
			if _, err := os.Stat(target); err != nil || match[2] != "" && !anchors(string(content))[match[2]] {
				t.Errorf("%s: %s leads nowhere", page, match[0])
			}
		}
		if page != readme && !inReadme[page] {
			t.Errorf("the README does not link %s", page)
		}
	}
}
