package springkeys

import (
	"regexp"

	"github.com/virga/virga/configcenter"
)

// APIDocs says where and to whom a service serves its OpenAPI document.
type APIDocs struct {
	// Enabled is nil for the default: only those who may manage the service.
	Enabled *bool
	Path    string
}

var plainPath = regexp.MustCompile(`^(/[\w~-][\w.~-]*)+$`)

func apiDocs(r *Reader) APIDocs {
	path := func(p configcenter.Property) (string, error) {
		text, err := p.Text()
		if err == nil && !plainPath.MatchString(text) {
			err = p.Errorf("%s is not a path such as /v3/api-docs", p.Masked())
		}
		return text, err
	}
	return APIDocs{
		Enabled: Opt(r, Bool, "springdoc.api-docs.enabled"),
		Path:    Or(r, "/v3/api-docs", path, "springdoc.api-docs.path"),
	}
}
