package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
)

func write(b *testing.B, dir, name, text string) {
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
		b.Fatal(err)
	}
}

// lines returns format filled with each number below n.
func lines(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

type chain struct {
	Next  *chain
	Value int
}

// BenchmarkShapes loads and decodes files that are large in different ways.
func BenchmarkShapes(b *testing.B) {
	deep := func(keys int) string {
		var branch strings.Builder
		for level := range 20 {
			fmt.Fprintf(&branch, "\n%*svalue: 7\n%[1]*snext:", level+2, "")
		}
		return "chains:\n" + lines(keys/20, " c%d:"+branch.String())
	}
	for _, shape := range []struct {
		name, file string
		text       func(keys int) string
	}{
		{"properties", "application.properties", func(keys int) string { return lines(keys, "words.w%d=a few words") }},
		{"escapes", "application.properties", func(keys int) string { return lines(keys, `words.w%d=http\://h\u00f4te`) }},
		{"nested", "application.yml", deep},
		{"list", "application.yml", func(keys int) string { return "hosts:\n" + lines(keys/2, "- name: h%d\n  port: 80") }},
		{"placeholders", "application.yml", func(keys int) string {
			return "host: h\nwords:\n" + lines(keys, "  w%d: ${host}:${PORT_%[1]d:80}${user.home:}")
		}},
	} {
		for _, keys := range []int{1_000, 10_000} {
			b.Run(fmt.Sprintf("%s/keys=%d", shape.name, keys), func(b *testing.B) {
				dir := b.TempDir()
				write(b, dir, shape.file, shape.text(keys))
				perKey(b, keys, func() {
					var all struct {
						Words  map[string]string
						Chains map[string]chain
						Hosts  []struct {
							Name string
							Port int
						}
					}
					c := loadVirga(b, dir)
					defer c.Close()
					if err := c.Snapshot().Decode("", &all); err != nil || len(all.Words)+20*len(all.Chains)+2*len(all.Hosts) != keys {
						b.Fatal("wrong result: ", err)
					}
				})
			})
		}
	}
	for _, keys := range []int{1_000, 10_000} {
		b.Run(fmt.Sprintf("refresh/keys=%d", keys), func(b *testing.B) { refresh(b, keys) })
	}
}

// refresh changes one key, with a binding and a listener for every ten.
func refresh(b *testing.B, keys int) {
	dir := folder(b, keys)
	c, err := configcenter.Load(b.Context(), configcenter.Options{Dir: dir, Environ: os.Environ(), Args: []string{"--virga.config.watch=false"}})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	heard := 0
	for i := range keys / 10 {
		live, err := configcenter.Bind(c, fmt.Sprint("tenants.tenant-", i), tenant{})
		if err != nil {
			b.Fatal(err)
		}
		live.OnChange(func(_, _ tenant) { heard++ })
	}
	perKey(b, keys, func() {
		before := heard
		write(b, dir, "application.properties", fmt.Sprint("tenants.tenant-7.name=", heard))
		if _, err := c.Refresh(b.Context()); err != nil || heard != before+1 {
			b.Fatal("wrong result: ", err)
		}
	})
}
