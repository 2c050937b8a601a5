package main

import (
	"bytes"
	"fmt"
)

// chart draws the figures over TLS as SVG, and reports whether all of them were measured.
// Each group of bars has its own scale.
func chart(measured map[string]*results) (picture []byte, complete bool) {
	const width, left, longest, line = 640, 170, 400, 20
	var body bytes.Buffer
	y := 0
	for _, group := range []struct {
		title, suite, row string
		bars              [][2]string // a contender, and its label
	}{
		{"A typed call", "call", "Call/TLS/", [][2]string{{"virga", "virga"}, {"kratos", "Kratos"}, {"go-zero", "go-zero"}}},
		{"A generated handler", "handler", "Socket/get_over_TLS/", [][2]string{{"virga", "virga"}, {"kratos", "Kratos"}, {"go-zero", "go-zero"}}},
		{"The gateway", "proxy", "Proxy/TLS_on_both_hops/", [][2]string{{"virga", "virga"}, {"traefik", "Traefik"}}},
		{"The gateway, with filters and tokens", "spring", "Spring/gateway_with_TLS_and_tokens/get/", [][2]string{{"virga", "virga"}, {"spring", "Spring Cloud Gateway"}}},
	} {
		var micros []float64
		most := 0.0
		for _, bar := range group.bars {
			if measured[group.suite] == nil || measured[group.suite].values[group.row+bar[0]] == nil {
				return nil, false
			}
			micros = append(micros, median(measured[group.suite].values[group.row+bar[0]]["cpu-ns/op"])/1e3)
			most = max(most, micros[len(micros)-1])
		}
		y += line * 3 / 2
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">%s, over TLS</text>`+"\n", y, group.title)
		for i, bar := range group.bars {
			y += line
			length, color := longest*micros[i]/most, "#9aa4b0"
			if i == 0 {
				color = "#1f6feb"
			}
			fmt.Fprintf(&body, `<text x="20" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/><text x="%.0f" y="%[1]d">%[8]d µs</text>`+"\n",
				y, bar[1], left, y-12, length, color, left+length+6, int(micros[i]+0.5))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>CPU time for each request</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+line, &body), true
}
