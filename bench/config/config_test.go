// Package config compares configcenter with plain viper on the same files.
package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/viper"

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
	if err := os.WriteFile(filepath.Join(dir, "application.yml"), []byte(text.String()), 0o644); err != nil {
		b.Fatal(err)
	}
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

// bySize runs both at each size, and reports the time for one key.
func bySize(b *testing.B, virga, plain func(b *testing.B, dir string)) {
	for _, keys := range []int{1_000, 10_000, 100_000} {
		dir := folder(b, keys)
		for i, run := range []func(*testing.B, string){virga, plain} {
			b.Run(fmt.Sprintf("keys=%d/%s", keys, []string{"virga", "viper"}[i]), func(b *testing.B) {
				run(b, dir)
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys), "ns/key")
			})
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	bySize(b, func(b *testing.B, dir string) {
		for b.Loop() {
			loadVirga(b, dir).Close()
		}
	}, func(b *testing.B, dir string) {
		for b.Loop() {
			loadViper(b, dir)
		}
	})
}

type tenant struct {
	Name, Region string
	Enabled      bool
	Limits       struct{ Reads, Writes, Burst, Users, Files, Bytes, Days int }
}

func BenchmarkDecode(b *testing.B) {
	decode := func(b *testing.B, into func(dst any) error) {
		for b.Loop() {
			var all struct{ Tenants map[string]tenant }
			if err := into(&all); err != nil || all.Tenants["tenant-7"].Limits.Days != 7 {
				b.Fatal("wrong result: ", err)
			}
		}
	}
	bySize(b, func(b *testing.B, dir string) {
		c := loadVirga(b, dir)
		defer c.Close()
		decode(b, func(dst any) error { return c.Snapshot().Decode("", dst) })
	}, func(b *testing.B, dir string) {
		v := loadViper(b, dir)
		decode(b, func(dst any) error { return v.Unmarshal(dst) })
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
