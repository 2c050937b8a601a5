package servers

import (
	"net/http"
	"strings"

	"github.com/virga/virga/access"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/registry/eureka/server"
	"github.com/virga/virga/service"
)

// Registry is the Eureka server.
func Registry() service.App {
	return service.App{
		Name: "registry", Role: "registry", Modules: Modules(),
		Defaults: map[string]string{springkeys.KeyPort: "8761"},
		Build:    buildRegistry,
	}
}

func buildRegistry(svc *service.Service) (http.Handler, error) {
	r := springkeys.NewReader(svc.Config().Snapshot())
	settings, page := serverkeys.Registry(r), serverkeys.RegistryPage(r)
	if err := r.Err(); err != nil {
		return nil, err
	}
	svc.ClaimKeys(r.Keys()...)
	policy, err := configcenter.Derive(svc.Config(), func(s *configcenter.Snapshot) (access.Policy, error) {
		return springkeys.Read(s, springkeys.Access)
	})
	if err != nil {
		return nil, err
	}
	registry, err := server.New(settings, server.Options{Access: policy.Get(), Logger: svc.NamedLogger("virga.registry.server")})
	if err != nil {
		return nil, err
	}
	policy.Follow(registry.SetAccess)
	svc.OnDrain(registry.Close) // the drain would wait for its long polls
	svc.OnClose(registry.Close)
	if page {
		return registry, nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Trim(r.URL.Path, "/") == "" {
			http.NotFound(w, r)
			return
		}
		registry.ServeHTTP(w, r)
	}), nil
}
