package gen

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// initialisms are the words that Go writes in one case.
var initialisms = []string{
	"ACL", "API", "ASCII", "CPU", "CSS", "DNS", "GUID", "HTML", "HTTP", "HTTPS", "ID", "IP", "JSON", "QPS", "RAM",
	"RPC", "SKU", "SQL", "SSH", "TCP", "TLS", "TTL", "UDP", "UI", "UID", "URI", "URL", "UUID", "VM", "XML",
}

var wordPattern = regexp.MustCompile(`\p{Lu}+[^\p{Lu}_]*|[^\p{Lu}_]+`)

// Exported turns id into ID, ids into IDs and page_size into PageSize.
func Exported(name string) string {
	var b strings.Builder
	for _, word := range wordPattern.FindAllString(name, -1) {
		stem, plural := strings.CutSuffix(word, "s")
		switch {
		case slices.Contains(initialisms, strings.ToUpper(word)):
			b.WriteString(strings.ToUpper(word))
		case plural && slices.Contains(initialisms, strings.ToUpper(stem)):
			b.WriteString(strings.ToUpper(stem) + "s")
		default:
			runes := []rune(word)
			runes[0] = unicode.ToUpper(runes[0])
			b.WriteString(string(runes))
		}
	}
	return b.String()
}
