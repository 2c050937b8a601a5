// Package tools_test times the virga command on large inputs, from the start of
// its process to the end.
package tools_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

// lines returns format filled with each number below n.
func lines(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func api(methods int) map[string]string {
	return map[string]string{
		"go.mod": "module shop\n\ngo 1.26\n",
		"api.go": "package shop\n\nimport \"context\"\n\ntype Item struct{ Name string }\n\n//virga:client shop\ntype Shop interface {\n" +
			lines(methods/2, `
	//virga:route GET /kind%[1]d/{id}
	Get%[1]d(ctx context.Context, id int64, lang string) (Item, error)
	//virga:route POST /kind%[1]d
	Add%[1]d(ctx context.Context, item Item) (Item, error)
`) + "}\n",
	}
}

// document is springdoc's, with a tag and two schemas for every four operations.
func document(operations int) map[string]string {
	const (
		id     = `"parameters":[{"name":"id","in":"path","required":true,"schema":{"type":"integer","format":"int64","minimum":1}}]`
		item   = `"content":{"application/json":{"schema":{"$ref":"#/components/schemas/Kind%[1]d"}}}`
		answer = `"tags":["kind%[1]d"],"responses":{"200":{"description":"OK",` + item + `}}`
	)
	paths := lines(operations/4, `,"/kind%[1]d":{"post":{"operationId":"add%[1]d","requestBody":{"required":true,`+item+`},`+answer+`}},
"/kind%[1]d/{id}":{"get":{"operationId":"get%[1]d",`+id+`,`+answer+`},"delete":{"operationId":"remove%[1]d",`+id+`,`+answer+`},
"put":{"operationId":"change%[1]d",`+id+`,"requestBody":{"required":true,`+item+`},`+answer+`}}`)
	schemas := lines(operations/4, `,"Kind%[1]d":{"type":"object","required":["name"],"properties":{"name":{"type":"string","maxLength":50},
"at":{"type":"string","format":"date-time"},"parts":{"type":"array","items":{"$ref":"#/components/schemas/Part%[1]d"}}}},
"Part%[1]d":{"type":"object","properties":{"state":{"type":"string","enum":["NEW","USED"]},"price":{"type":"number"}}}`)
	return map[string]string{
		"go.mod":   "module shop\n\ngo 1.26\n",
		"api.json": `{"openapi":"3.1.0","info":{"title":"Shop","version":"1"},"paths":{` + paths[1:] + `},"components":{"schemas":{` + schemas[1:] + `}}}`,
	}
}

const shared = `eureka.client.service-url.defaultZone: http://127.0.0.1:8761/eureka/
ribbon: {ReadTimeout: 2000, ConectTimeout: 500}
`

// repository is a config repository in which each service has two profiles and
// calls another.
func repository(services int) map[string]string {
	files := map[string]string{"application.yml": shared}
	for i := range services {
		name := fmt.Sprint("shop", i)
		files[name+".yml"] = fmt.Sprintf("shop%d.ribbon.ReadTimeout: 3000\nshop:\n", i/2) + lines(50, "  setting%d: some words\n")
		files[name+"-prod.yml"] = "server.port: 8080\n"
	}
	return files
}

func gateway(routes int) map[string]string {
	return map[string]string{"application.yml": shared + "zuul.routes:\n" + lines(routes, "  r%d: {path: /r%[1]d/**, serviceId: shop%[1]d}\n") +
		lines(routes, "shop%d.ribbon.ReadTimeout: 3000\nhystrix.command.shop%[1]d.execution.isolation.thread.timeoutInMilliseconds: 20000\n")}
}

func settings(keys int) map[string]string {
	return map[string]string{"application.yml": "tenants:\n" + lines(keys/4, `  t%d:
    name: Tenant number %[1]d
    url: jdbc:mysql://db/t%[1]d?user=shop&password=hidden
    limit: %[1]d
    home: /srv/${tenants.t%[1]d.limit}
`)}
}

func BenchmarkCommand(b *testing.B) {
	virga := testkit.BuildVirga(b)
	for _, c := range []struct {
		line, unit, want string
		least            int
		files            func(int) map[string]string
	}{
		{"gen", "methods", "wrote", 10, api},
		{"gen --from api.json --service shop", "operations", "wrote", 50, document},
		{"doctor", "services", "ribbon.ConnectTimeout", 10, repository},
		{"doctor", "routes", "ribbon.ConnectTimeout", 100, gateway},
		{"config print", "keys", `"/srv/7"`, 1000, settings},
	} {
		for _, n := range []int{c.least, 10 * c.least, 100 * c.least} {
			b.Run(fmt.Sprintf("%s/%s=%d", strings.Split(c.line, " api.json")[0], c.unit, n), func(b *testing.B) {
				dir := b.TempDir()
				for name, text := range c.files(n) {
					if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
						b.Fatal(err)
					}
				}
				measure(b, dir, c.want, virga, strings.Fields(c.line)...)
			})
		}
	}
}

// measure counts the CPU time and memory of the command's children too.
func measure(b *testing.B, dir, want, program string, args ...string) {
	run := func() *os.ProcessState {
		_ = os.Remove(filepath.Join(dir, "virga_gen.go"))
		if slices.Contains(args, "--from") {
			_ = os.Remove(filepath.Join(dir, "api.go"))
		}
		cmd := exec.CommandContext(b.Context(), program, args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte(want)) {
			b.Fatalf("%v: %.2000s", err, out)
		}
		return cmd.ProcessState
	}
	state := run() // fills the caches
	var cpu time.Duration
	for b.Loop() {
		state = run()
		cpu += state.UserTime() + state.SystemTime()
	}
	b.ReportMetric(float64(cpu)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-rss-MiB")
}
