package netflix

import (
	"cmp"
	"slices"
	"strings"
	"testing"
)

// An edgeCase is a request, and a line of each gateway's result that the other's
// lacks. If both are empty, the results are the same.
type edgeCase struct {
	request     string // the method and target, then any header and any body, between bars
	zuul, virga string
}

// testEdgeCases checks what the generator leaves out. docs/gateway.md lists each
// difference.
func testEdgeCases(t *testing.T, r *rig) {
	const form, json = "Content-Type: application/x-www-form-urlencoded", "Content-Type: application/json"
	for yaml, cases := range map[string][]edgeCase{`
zuul.routes:
  u: {path: /u/**, url: URL}
  img: {path: '/img*/**', url: URL}
  item: {path: '/shop/{id}/**', url: URL}
  relative: {path: 'relative/**', url: URL}
`: {
		{request: "TRACE /u/1"},
		{request: "PROPFIND /orders/1"},
		{request: "GET //u/a"},
		{request: "GET /u;x/a"},
		{request: "GET /%75/a"},
		{request: "GET /orders/1|X-Empty:"},
		{request: "GET /orders/1|X-Status: 304"},
		{request: "DELETE /u/1|" + json + "|{}"},
		{request: "GET /orders/1|" + json + "|{}"},
		{"GET /u/1|" + json + "|{}", `GET /1 ""`, `GET /1 "{}"`},
		{"GET /u/a;x=1/b", `GET /a/b ""`, `GET /a;x=1/b ""`},
		{"GET /u/a//b", `GET /a/b ""`, `GET /a//b ""`},
		{"GET /u/%7Ea", `GET /~a ""`, `GET /%7Ea ""`},
		{"GET /u/a?x=&y=a+b", `GET /a?x&y=a%20b ""`, `GET /a?x=&y=a+b ""`},
		{"GET /orders/a?x&y=a%20b", `GET /a?x=&y=a+b ""`, `GET /a?x&y=a%20b ""`},
		{"POST /orders/1|" + form + "|b=a%20b", `POST /1 "b=a+b"`, `POST /1 "b=a%20b"`},
		{"GET /u/a%2Fb", "400", `GET /a%2Fb ""`},
		{"GET /u/a?z=[1]", "400", `GET /a?z=[1] ""`},
		{"GET /u/./b", `GET /b ""`, "400"},
		{"GET /u/a/../b", "500", "400"},
		{"GET /u/actuator/env", `GET /actuator/env ""`, "404"},
		{"GET /zuul/u/7", `GET /7 ""`, "404"},
		{"GET /img2/x", "400", `GET /img2/x ""`},
		{"GET /shop/7/x", "404", `GET /x ""`},
		{"GET /relative/1", "404", `GET /1 ""`},
		{"GET /u/1|X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.1, 127.0.0.1", "X-Forwarded-For: 127.0.0.1"},
		{request: "GET /u/1|X-Real-IP: 192.0.2.1", zuul: "X-Real-Ip: 192.0.2.1"},
		{request: "GET /u/1|X-Verified-Subject: ann", zuul: "X-Verified-Subject: ann"},
		{request: "GET /u/1|Proxy-Authorization: x", zuul: "Proxy-Authorization: x"},
		{request: "GET /u/1|Set_Cookie: x", zuul: "Set_cookie: x"},
	}, `
zuul:
  prefix: /api/v1
  stripPrefix: false
  routes.u: {path: /api/**, url: URL}
virga.gateway.trusted-proxies: 127.0.0.1
`: {
		{request: "GET /api/v1/orders/1|X-Forwarded-For: 192.0.2.1"},
		{request: "GET /api/v1/orders/1|X-Forwarded-Proto: https"},
		{request: "GET /api/v1/orders/1|X-Forwarded-Host: www.example"},
		{request: "GET /api/v1/orders/1|X-Forwarded-Port: 444"},
		{request: "GET /api/v1/orders/1|X-Forwarded-Prefix: /outer/"},
		{"GET /api/v1/api/7", `GET /v1/api/7 ""`, `GET /api/v1/7 ""`},
	}, `
zuul.prefix: /api
zuul.routes.legacy: {path: /**, url: URL}
`: {
		{"GET /api", `GET /api ""`, `GET / ""`},
	}, `
zuul.prefix: /api
zuul.routes.u: {path: /api/ping, url: URL}
`: {
		{"GET /api/api/ping", "404", `GET /api/ping ""`},
	}, `
zuul:
  ignoredServices: STOCK, order?
  ignoredPatterns: /u/admin, u/secret/**
  routes.u: {path: /u/**, url: URL}
  routes.legacy: {path: /**, url: URL/old}
`: {
		{request: "GET /u/Admin"},
		{"GET /u/admin", `GET /old/error ""`, "404"},
		{"GET /u/admin/", `GET /admin/ ""`, "404"},
		{"GET /u/secret/1", `GET /secret/1 ""`, "404"},
		{"GET /stock/1", `GET /1 ""`, `GET /old/stock/1 ""`},
		{"GET /orders/1", `GET /1 ""`, `GET /old/orders/1 ""`},
	}} {
		java, virga := r.start(t, yaml)
		for _, c := range cases {
			parts := append(strings.Split(c.request, "|"), "", "")
			req := request{headers: []string{cmp.Or(parts[1], "Accept: */*")}, body: parts[2]}
			req.method, req.target, _ = strings.Cut(parts[0], " ")
			a, b := send(t, java, req), send(t, virga, req)
			onlyZuul, onlyVirga := a.without(b), b.without(a)
			if !hasOrIsEmpty(onlyZuul, c.zuul) || !hasOrIsEmpty(onlyVirga, c.virga) {
				t.Errorf("%s\nonly Zuul:  %q, want %q\nonly virga: %q, want %q", c.request, onlyZuul, c.zuul, onlyVirga, c.virga)
			}
		}
	}
}

func hasOrIsEmpty(r result, line string) bool {
	return slices.Contains(r, line) || line == "" && len(r) == 0
}
