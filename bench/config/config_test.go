// Package config compares configcenter with plain viper on the same files.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/virga/virga/configcenter"
)

// folder writes an application.yml of the given size: tenants of ten keys.
func folder(b *testing.B, keys int) string {
	var text strings.Builder
	text.WriteString("tenants:\n")
	for i := range keys / 10 {
		fmt.Fprintf(&text, "  tenant-%d:\n    name: Tenant %[1]d\n    region: north\n    enabled: true\n    limits:\n", i)
		for _, limit := range []string{"reads", "writes", "burst", "users", "files", "bytes", "days"} {
			fmt.Fprintf(&text, "      %s: %d\n", limit, i)
		}
	}
	dir := b.TempDir()
	write(b, dir, "application.yml", text.String())
	return dir
}

func loadVirga(b *testing.B, dir string) *configcenter.Config {
	c, err := configcenter.Load(b.Context(), configcenter.Options{Dir: dir, Environ: os.Environ()})
	if err != nil {
		b.Fatal(err)
	}
	return c
}

func loadViper(b *testing.B, dir string) *viper.Viper {
	v := viper.New()
	v.SetConfigFile(filepath.Join(dir, "application.yml"))
	v.SetEnvKeyReplacer(strings.NewReplacer(".", "_", "-", "_"))
	v.AutomaticEnv()
	if err := v.ReadInConfig(); err != nil {
		b.Fatal(err)
	}
	return v
}

// perKey reports the process's CPU time for one key, which counts the garbage
// collector's work on other cores too.
func perKey(b *testing.B, keys int, run func()) {
	used := func() int64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := used()
	for b.Loop() {
		run()
	}
	b.ReportMetric(float64(used()-before)/float64(b.N*keys), "cpu-ns/key")
}

// bySize runs a contender on a file of each size.
func bySize(b *testing.B, names []string, prepare func(b *testing.B, name, dir string) (run func())) {
	for _, keys := range []int{1_000, 10_000, 100_000} {
		dir := folder(b, keys)
		for _, name := range names {
			b.Run(fmt.Sprintf("keys=%d/%s", keys, name), func(b *testing.B) { perKey(b, keys, prepare(b, name, dir)) })
		}
	}
}

// BenchmarkLoad includes the YAML parser that both use, alone, as their floor.
func BenchmarkLoad(b *testing.B) {
	bySize(b, []string{"virga", "viper", "yaml-parser"}, func(b *testing.B, name, dir string) func() {
		switch name {
		case "virga":
			return func() { loadVirga(b, dir).Close() }
		case "viper":
			return func() { loadViper(b, dir) }
		}
		return func() {
			text, err := os.ReadFile(filepath.Join(dir, "application.yml"))
			if err := errors.Join(err, yaml.Unmarshal(text, new(yaml.Node))); err != nil {
				b.Fatal(err)
			}
		}
	})
}

type tenant struct {
	Name, Region string
	Enabled      bool
	Limits       struct{ Reads, Writes, Burst, Users, Files, Bytes, Days int }
}

func BenchmarkDecode(b *testing.B) {
	bySize(b, []string{"virga", "viper"}, func(b *testing.B, name, dir string) func() {
		var into func(dst any) error
		if name == "virga" {
			c := loadVirga(b, dir)
			b.Cleanup(c.Close)
			into = func(dst any) error { return c.Snapshot().Decode("", dst) }
		} else {
			v := loadViper(b, dir)
			into = func(dst any) error { return v.Unmarshal(dst) }
		}
		return func() {
			var all struct{ Tenants map[string]tenant }
			if err := into(&all); err != nil || all.Tenants["tenant-7"].Limits.Days != 7 {
				b.Fatal("wrong result: ", err)
			}
		}
	})
}

// BenchmarkRead is what a request handler pays for one setting.
func BenchmarkRead(b *testing.B) {
	const key = "tenants.tenant-7.limits.days"
	dir := folder(b, 1_000)
	c, v := loadVirga(b, dir), loadViper(b, dir)
	defer c.Close()
	live, err := configcenter.Bind(c, key, 0)
	if err != nil {
		b.Fatal(err)
	}
	read := func(name string, right func() bool) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if !right() {
					b.Fatal("wrong value")
				}
			}
		})
	}
	read("virga-live", func() bool { return live.Get() == 7 })
	read("virga-lookup", func() bool { p, _ := c.Snapshot().Lookup(key); return p.Value == "7" })
	read("viper", func() bool { return v.GetInt(key) == 7 })
}
