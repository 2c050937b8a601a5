package names

import (
	"regexp"
	"strings"
)

// FoldCommand is Fold for the names of commands. It also drops '#' and a Java
// parameter list, so "UserApi#get(String)" means "UserApi#Get".
func FoldCommand(name string) string {
	bare, _, _ := strings.Cut(name, "(")
	return strings.ReplaceAll(Fold(bare), "#", "")
}

// javaTypes matches the simple names of Java types, written with nothing between them.
var javaTypes = regexp.MustCompile(`^(boolean|byte|char|double|float|int|long|short)*([A-Z][A-Za-z0-9]*)?$`)

// MatchesCommand reports whether the name of a Resilience4j instance means command.
//
// OpenFeign names the breaker of UserApi.get(String) "UserApigetString". Nothing marks
// where the method's name ends, so the instance belongs to the longest method that it
// starts with. methods holds the known ones, as [FoldCommand] returns them.
func MatchesCommand(instance, command string, methods map[string]bool) bool {
	whole, method := FoldCommand(instance), FoldCommand(command)
	if whole == method {
		return true
	}
	if !strings.Contains(command, "#") || len(whole) != len(instance) || !strings.HasPrefix(whole, method) {
		return false
	}
	for end := len(whole); end > len(method); end-- {
		if methods[whole[:end]] && javaTypes.MatchString(instance[end:]) {
			return false
		}
	}
	return javaTypes.MatchString(instance[len(method):])
}
