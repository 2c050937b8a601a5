package names

import "strings"

// FoldCommand is Fold for the names of commands. It also drops '#' and a Java
// parameter list, so "UserApi#get(String)" means "UserApi#Get".
func FoldCommand(name string) string {
	bare, _, _ := strings.Cut(name, "(")
	return strings.ReplaceAll(Fold(bare), "#", "")
}
