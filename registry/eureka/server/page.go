package server

import (
	_ "embed" // for the page
	"html/template"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	// Beyond this many instances, the page lists applications folded.
	unfoldedRows = 200
	// Beyond this many, it lists applications alone, each a link to its own page.
	maxRows = 2000
)

//go:embed page.html
var pageText string

// Parsed on first use, so that a program that links the server starts no slower.
var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageText)) })

// Services put credentials in their metadata, mostly for Spring Boot Admin.
var (
	secretKey   = regexp.MustCompile(`(?i)pass(word|wd|phrase)|pwd|secret|token|credential|key$`)
	urlUserinfo = regexp.MustCompile(`://[^/\s]*@`)
)

type page struct {
	Stats
	Ready, Unfolded bool
	Uptime          time.Duration
	Query           string
	Up              int
	Zones           []count
	Apps            []pageApp
}

type count struct {
	Name  string
	Count int
}

type pageApp struct {
	Name            string
	Statuses, Zones []count
	Rows            []pageRow
}

type pageRow struct {
	ID, Link, Address, Zone, Status string
	Overridden, Late                bool
	Renewed                         time.Duration // ago
	Metadata                        map[string]string
}

func (s *Server) servePage(w http.ResponseWriter, r *http.Request) {
	p := page{Stats: s.Stats(), Ready: s.isReady(), Uptime: time.Since(s.started).Round(time.Second), Query: r.URL.Query().Get("q")}
	records := s.store.all().sorted()
	p.Zones = countBy(records, (*record).Zone)
	for _, r := range records {
		if r.Status == wire.Up {
			p.Up++
		}
	}

	query, app := strings.ToLower(strings.TrimSpace(p.Query)), r.URL.Query().Get("app")
	records = slices.DeleteFunc(records, func(r *record) bool {
		return app != "" && r.App != app ||
			!strings.Contains(strings.ToLower(strings.Join([]string{r.App, r.ID, r.HostName, r.IPAddr, r.Zone(), r.Status}, " ")), query)
	})
	p.Unfolded = app != "" || len(records) <= unfoldedRows
	withRows := app != "" || len(records) <= maxRows
	for len(records) > 0 {
		end := slices.IndexFunc(records, func(r *record) bool { return r.App != records[0].App })
		if end < 0 {
			end = len(records)
		}
		p.Apps = append(p.Apps, newPageApp(records[:end], withRows))
		records = records[end:]
	}

	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'")
	w.Header().Set("Referrer-Policy", "no-referrer")
	_ = pageTemplate().Execute(w, p) // fails only if the reader has gone
}

func newPageApp(records []*record, withRows bool) pageApp {
	app := pageApp{
		Name:     records[0].App,
		Statuses: countBy(records, func(r *record) string { return r.Status }),
		Zones:    countBy(records, (*record).Zone),
	}
	if !withRows {
		return app
	}
	for _, r := range records {
		var inst registry.Instance
		inst.Host, inst.Port, inst.Secure = r.Address()
		row := pageRow{
			ID: r.ID, Link: urlUserinfo.ReplaceAllString(r.StatusPageURL, "://"), Address: inst.URL(), Zone: r.Zone(),
			Status: r.Status, Overridden: r.Override == r.Status && r.Override != wire.Unknown,
			Late: r.late(time.Now()), Renewed: time.Since(r.renewed).Round(time.Second),
			Metadata: map[string]string{},
		}
		for key, value := range r.Metadata {
			if secretKey.MatchString(key) {
				value = "******"
			}
			row.Metadata[key] = urlUserinfo.ReplaceAllString(value, "://******@")
		}
		app.Rows = append(app.Rows, row)
	}
	return app
}

// countBy counts the records by a name, leaving out those that have none.
func countBy(records []*record, name func(*record) string) []count {
	tally := map[string]int{}
	for _, r := range records {
		tally[name(r)]++
	}
	delete(tally, "")
	var counts []count
	for _, name := range slices.Sorted(maps.Keys(tally)) {
		counts = append(counts, count{name, tally[name]})
	}
	return counts
}
