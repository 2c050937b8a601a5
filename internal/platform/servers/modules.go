package servers

import (
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/observe/otlp"
	"github.com/virga/virga/registry/nacos"
	"github.com/virga/virga/service"
)

// Modules returns the modules that virga's servers have wherever they run. The
// command adds those of package brokers.
func Modules() []service.Module { return []service.Module{otlp.Module(), nacos.Module()} }

// readModuleKeys records a module's keys and errors in r.
func readModuleKeys(r *springkeys.Reader, m service.Module) {
	keys, err := m.ReadKeys(service.Env{Config: r.Snapshot()})
	r.Accept(keys...)
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			r.Fail(err)
		}
	}
}
