package servers

import (
	"github.com/virga/virga/observe/otlp"
	"github.com/virga/virga/registry/nacos"
	"github.com/virga/virga/service"
)

// Modules returns the modules that virga's servers have wherever they run. The
// command adds those of package brokers.
func Modules() []service.Module { return []service.Module{otlp.Module(), nacos.Module()} }
