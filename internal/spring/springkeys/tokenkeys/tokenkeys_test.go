package tokenkeys

import (
	"strings"
	"testing"
)

func TestClaimOfExpression(t *testing.T) {
	for expr, want := range map[string]string{
		"[roles]": "roles", " [realm_access][ roles ] ": "realm_access.roles", `['a.b/c']["d-e"].f`: "a.b/c.d-e.f", "a.b": "a.b",
		"": "", "[a": "", "[a].![toUpperCase()]": "", "[a].size()": "", "[a] ?: [b]": "", "['']": "",
	} {
		if got, err := claimOfExpression(expr); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", expr, got, err)
		}
	}
}

func FuzzClaimOfExpression(f *testing.F) {
	f.Add("[realm_access]['my-shop'].roles")
	f.Fuzz(func(t *testing.T, expr string) {
		name, err := claimOfExpression(expr)
		if err != nil || strings.Contains(name, "'") {
			return
		}
		if again, err := claimOfExpression("['" + name + "']"); again != name {
			t.Errorf("%q gave %q, and then %q, %v", expr, name, again, err)
		}
	})
}
