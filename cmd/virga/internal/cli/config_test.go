package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/test/consultest"
)

func configPrint(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	code = Run(t.Context(), append([]string{"config", "print"}, args...), &out, &errs)
	return code, out.String(), errs.String()
}

func inFolderWith(t *testing.T, name, text string) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestConfigPrint(t *testing.T) {
	inFolderWith(t, "application.yml", "z:\n  branch: 00417\n  url: http://u:hunter2@h/?a&b\n  copy: ${z.password}\n  password: x\n  gap: ${Z_NOT_SET}\n")
	t.Setenv("Z_PASSWORD", "hunter2")
	t.Setenv("UNRELATED_THING", "hunter2")
	code, out, errs := configPrint(t, "--z.motto=早安")
	want := `{
  "z.branch": "00417",
  "z.url": "http://u:******@h/?a&b",
  "z.copy": "******",
  "z.password": "******",
  "z.gap": "${Z_NOT_SET}",
  "z.motto": "早安"`
	if code != 0 || !strings.HasPrefix(out, want) || strings.Contains(out, "hunter2") || !strings.Contains(errs, "application.yml:6: z.gap") {
		t.Errorf("exit %d\n%s%s", code, out, errs)
	}
	_, out, _ = configPrint(t, "--origins")
	if want := `"z.password": {"value": "******", "origin": "environment variable Z_PASSWORD"}`; !strings.Contains(out, want) {
		t.Errorf("no %s in\n%s", want, out)
	}
	if code, _, errs := configPrint(t, "none.yml"); code != exitFailure || !strings.Contains(errs, "none.yml: file does not exist") {
		t.Errorf("exit %d: %s", code, errs)
	}
}

func TestConfigPrintDoesNotWarnOfWhatAServiceLearnsAtStart(t *testing.T) {
	inFolderWith(t, "application.yml", "id: ${spring.cloud.client.ip-address}\nport: ${local.server.port}\n")
	if code, out, errs := configPrint(t); code != 0 || errs != "" || !strings.Contains(out, "${local.server.port}") {
		t.Errorf("exit %d\n%s%s", code, out, errs)
	}
}

func TestConfigPrintAsksAServerOnlyWhenMeantTo(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"propertySources":[{"name":"s","source":{"from.server":1}}]}`)
	}))
	defer server.Close()
	inFolderWith(t, "bootstrap.yml", "spring.cloud.config.uri: "+server.URL)
	for args, want := range map[string]bool{
		"":                                       true,
		"--offline":                              false,
		"bootstrap.yml":                          false,
		"--spring.config.location=bootstrap.yml": true,
		"bootstrap.yml --spring.cloud.config.uri=" + server.URL: true,
	} {
		code, out, errs := configPrint(t, strings.Fields(args)...)
		if code != 0 || strings.Contains(out, "from.server") != want || strings.Contains(errs, "was not asked") != (args == "bootstrap.yml") {
			t.Errorf("%q: exit %d\n%s%s", args, code, out, errs)
		}
	}
}

func TestConfigPrintReadsConsul(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	if _, err := agent.API.KV().Put(&api.KVPair{Key: "config/application/fee", Value: []byte("3")}, nil); err != nil {
		t.Fatal(err)
	}
	inFolderWith(t, "application.yml", fmt.Sprintf("fee: 2\nspring.config.import: consul:127.0.0.1:%d", agent.Port))
	if code, out, errs := configPrint(t); code != 0 || !strings.Contains(out, `"fee": "3"`) {
		t.Errorf("exit %d\n%s%s", code, out, errs)
	}
}

func TestCommandsTakeJavasFlags(t *testing.T) {
	inFolderWith(t, "application.yml", "a: file\nb: file")
	if code, out, errs := configPrint(t, "--a=flag", "-Da=java", "-Db=java"); code != 0 || !strings.Contains(out, "\"a\": \"flag\",\n  \"b\": \"java\"") {
		t.Errorf("exit %d\n%s%s", code, out, errs)
	}
}
