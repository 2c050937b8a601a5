package doctor

import (
	"strings"
	"testing"
)

func TestKeysAreCountedAndEachFamilyIsListedOnce(t *testing.T) {
	inFolder(t, files{
		"application.yml": `
shop.own: ${spring.mail.host}
spring.mail.host: used by a placeholder
spring.datasource: {url: a, username: b, password: c, hikari.pool-name: d}
spring.jackson.default-property-inclusion: non_null
ribbon.ReadTimeout: 1000
zuul.prefix: /api
virga.shed.enabled: true
`,
		"gateway.yml": "ribbon.ConnectTimout: 1\nsecurity.oauth2.sso: {login-path: /a, filter-order: 1}\n",
		"orders.yml":  "server.port: 8001\n",
	})
	report, out := run(t, ".")
	if want := (Keys{Spring: Count{ActedOn: 4, Total: 12}, Cloud: Count{ActedOn: 2, Total: 3}}); report.Keys != want {
		t.Errorf("got %+v, want %+v", report.Keys, want)
	}
	for _, want := range []string{
		"virga acts on 4 of the 12 keys for Spring in these files. Those include 3 for Spring Cloud, and it acts on 2.\n",
		"note: spring.datasource.url\n    and 3 more under spring.datasource\n",
		"warning: spring.jackson.default-property-inclusion\n",
	} {
		if strings.Count(out, want) != 1 {
			t.Errorf("want %q once in:\n%s", want, out)
		}
	}
}

func TestNacosNeedsItsModuleAndIsNotAsked(t *testing.T) {
	expect(t, files{"application.yml": `spring.config.import: nacos:shop.yml
spring.cloud.nacos.server-addr: localhost:8848
spring.cloud.nacos.discovery.wieght: 2
`}, "application.yml:3 warning|spring.cloud.nacos.discovery.weight", "application.yml:1 note|Nacos is not asked", "application.yml:1 note|nacos.Module()")
}

func TestEveryImportThatCannotBeFollowedIsReported(t *testing.T) {
	report := expect(t, files{"application.yml": `spring.config.import:
- zookeeper:shop.yml
- optional:vault://
- a.yml
- b.yml
- optional:c.yml
ribbon.ReadTimout: 1
`}, "application.yml:2 error|zookeeper:", "application.yml:4 error|a.yml", "application.yml:5 error|b.yml",
		"application.yml:3 warning|vault:, so those keys are missing", "application.yml:7 warning|ribbon.ReadTimeout")
	if got := report.Keys.Spring; got.Total != 6 || got.ActedOn != 3 {
		t.Errorf("got %+v", got)
	}
}
