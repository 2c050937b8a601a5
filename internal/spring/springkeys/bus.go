package springkeys

import (
	"strings"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/configcenter"
)

const keyBusEnabled = "spring.cloud.bus.enabled"

// BusConfig is how a program takes part in the bus.
type BusConfig struct {
	// Enabled means that the bus is not turned off, and has a NATS server.
	Enabled bool
	// Off means that a key turns the bus off, whatever its transport.
	Off bool
	// Refresh is false if the program is to ignore refresh events.
	Refresh bool
	// Client has a new random id at each reading, unless a key sets one.
	Client bus.Settings
}

// Bus reads the bus keys of the application that listens on port.
func Bus(r *Reader, app string, port int) BusConfig {
	var profiles []string
	for _, profile := range r.Snapshot().Profiles() {
		if profile != "default" {
			profiles = append(profiles, profile)
		}
	}
	s := bus.Settings{
		ID:              Or(r, bus.NewID(app, port, profiles...), Text, "spring.cloud.bus.id"),
		Subject:         Or(r, "", Text, "spring.cloud.bus.destination"),
		Username:        Or(r, "", Text, "virga.bus.username"),
		Password:        Or(r, "", Text, "virga.bus.password"),
		Token:           Or(r, "", Text, "virga.bus.token"),
		CredentialsFile: Or(r, "", Text, "virga.bus.credentials-file"),
		CAFile:          Or(r, "", Text, "virga.bus.tls.ca-file"),
		CertFile:        Or(r, "", Text, "virga.bus.tls.cert-file"),
		KeyFile:         Or(r, "", Text, "virga.bus.tls.key-file"),
	}
	s.URLs, _ = List(r, busURL, "virga.bus.url")
	s.Names, _ = List(r, Text, "spring.cloud.config.name")
	off := !Or(r, true, Bool, keyBusEnabled)
	c := BusConfig{
		Enabled: !off && len(s.URLs) > 0,
		Off:     off,
		Refresh: Or(r, true, Bool, "spring.cloud.bus.refresh.enabled"),
		Client:  s,
	}
	if busOnBroker(r.snapshot) {
		// NATS has no bindings, and sends acknowledgements only to those who ask.
		Set(r, &c.Client.Subject, Text, busInput+"destination", busOutput+"destination")
		c.Client.Acks = bus.AckSettings{
			Off:         !Or(r, true, Bool, "spring.cloud.bus.ack.enabled"),
			Destination: Or(r, "", Text, "spring.cloud.bus.ack.destination-service"),
		}
	}
	if BusRequired(r.snapshot) && !c.Enabled {
		checkBinder(r)
	} else if !c.Enabled {
		return c
	}
	if err := (bus.Settings{URLs: []string{"any"}, Subject: c.Client.Subject}).Validate(); err != nil {
		r.Failf("spring.cloud.bus.destination", "%w", err)
	} else if err := s.Validate(); err != nil && c.Enabled {
		r.Failf("virga.bus", "%w", err)
	}
	return c
}

// BusRequired reports whether a key turns the bus on. Spring's default is on too,
// but only for an application that has a bus starter.
func BusRequired(s *configcenter.Snapshot) bool { return Or(NewReader(s), false, Bool, keyBusEnabled) }

// busOnBroker reports whether the bus is neither off nor on NATS.
func busOnBroker(s *configcenter.Snapshot) bool {
	r := NewReader(s)
	urls, _ := List(r, Text, "virga.bus.url")
	return Or(r, true, Bool, keyBusEnabled) && len(urls) == 0 && r.Err() == nil
}

func busURL(p configcenter.Property) (string, error) {
	return From(func(text string) (string, error) {
		text = strings.TrimSpace(text)
		return text, bus.Settings{URLs: []string{text}}.Validate()
	})(p)
}
