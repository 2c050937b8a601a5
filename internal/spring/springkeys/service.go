package springkeys

import (
	"github.com/virga/virga/access"
	"github.com/virga/virga/client"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/resilience"
)

// ServiceConfig is what the keys of every service say.
type ServiceConfig struct {
	Server     ServerConfig
	Access     access.Policy
	Management ManagementConfig
	Bus        BusConfig
	Consul     ConsulConfig
	Eureka     EurekaConfig
	Commands   resilience.Config
	Client     client.Settings
}

// Service reads every key that package service would, for tools that check a
// configuration without running it. edge is that of the service's App.
func Service(r *Reader, edge bool) ServiceConfig {
	c := ServiceConfig{
		Server: Server(r), Access: Access(r), Management: Management(r),
		Commands: Commands(r), Client: newCallKeys(r, edge).settings(nil),
	}
	self := registry.Instance{Service: c.Server.Name, Host: c.Server.Address, Port: c.Server.Port}
	Observe(r)
	Baggage(r)
	ConsulKV(r)
	Shedding(r)
	AnonymousMetrics(r)
	c.Bus = Bus(r, self.Service, self.Port)
	c.Consul = Consul(r, self)
	if !c.Consul.Enabled {
		c.Eureka = Eureka(r, self)
	}
	return c
}
