package props

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func resolverOf(values map[string]string) *Resolver {
	index := map[string]Value{}
	for key, text := range values {
		index[Canonical(key)] = Value{Key: key, Text: text, Secret: key == "password"}
	}
	return &Resolver{Lookup: func(name string) (Value, bool) {
		v, ok := index[Canonical(name)]
		return v, ok
	}}
}

func TestResolve(t *testing.T) {
	values := map[string]string{
		"a": "1", "empty": "", "which": "a", "first-name": "Ada", "chain": "${a}${a}",
		"port": "${PORT:80}", "self": "${self:own}", "escaped": `\${a}`,
	}
	for text, want := range map[string]string{
		"x${a}y${chain}":       "x1y11",
		"${no:${never:${a}}}":  "1",
		"${${which}}":          "1",
		"${empty:d}|${no:}":    "|",
		"${no:http://h:1/{x}}": "http://h:1/{x}",
		"${a:${missing}}":      "1",
		"${firstName}":         "Ada",
		"${port} ${A:var}":     "80 var",
		"${self}":              "own",
		"${escaped} $a ${open": "${a} $a ${open",
	} {
		if got, err := resolverOf(values).Resolve(Value{Text: text}); got.Text != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", text, got.Text, err, want)
		}
	}
}

func TestUnresolved(t *testing.T) {
	r := resolverOf(map[string]string{"a": "1"})
	if _, err := r.Resolve(Value{Text: "${a} ${b}"}); !errors.Is(err, ErrUnresolved) || !strings.Contains(err.Error(), "${b}") {
		t.Errorf("strict: %v", err)
	}
	r.Lenient = true
	if got, err := r.Resolve(Value{Text: "${a} ${b}"}); got.Text != "1 ${b}" || err != nil {
		t.Errorf("lenient: %q, %v", got.Text, err)
	}
}

func TestSecrecySpreads(t *testing.T) {
	r := resolverOf(map[string]string{"password": "p", "dsn": "u/${password}", "a": "1"})
	for text, want := range map[string]bool{"${dsn}": true, "${no:${dsn}}": true, "${a}": false} {
		if got, _ := r.Resolve(Value{Text: text}); got.Secret != want {
			t.Errorf("%s: Secret = %v", text, got.Secret)
		}
	}
}

func doubling(first string) map[string]string {
	values := map[string]string{"k0": first}
	for i := 1; i <= 60; i++ {
		values[fmt.Sprint("k", i)] = fmt.Sprintf("${k%d}${k%[1]d}", i-1)
	}
	return values
}

func TestRunaways(t *testing.T) {
	for _, tt := range []struct {
		values     map[string]string
		text, want string
	}{
		{map[string]string{"a": "${b}", "b": "${a:x}"}, "${a}", "a -> b -> a"},
		{map[string]string{"a": "${a}"}, "${a}", "a -> a"},
		{doubling("x"), "${k60}", "limit of 64 MiB"},
		{nil, strings.Repeat("${a:", 500) + strings.Repeat("}", 500), "nested more than 100 deep"},
	} {
		r := resolverOf(tt.values)
		r.Lenient = true
		if _, err := r.Resolve(Value{Text: tt.text}); !errors.Is(err, ErrRunaway) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%.20s: got %v, want %s", tt.text, err, tt.want)
		}
	}
	if got, err := resolverOf(doubling("")).Resolve(Value{Text: "${k60}"}); got.Text != "" || err != nil {
		t.Errorf("doubling nothing gave %q, %v", got.Text, err)
	}
}

func FuzzResolve(f *testing.F) {
	f.Add("${b:${c}}", `\${a} ${`)
	f.Fuzz(func(t *testing.T, a, b string) {
		got, err := resolverOf(map[string]string{"a": a, "b": b}).Resolve(Value{Key: "a", Text: a})
		if (err != nil || !strings.Contains(a, "${")) && got.Text != a {
			t.Fatalf("%q became %q, %v", a, got.Text, err)
		}
	})
}
