package static

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/virga/virga/registry"
)

// Parse reads Ribbon's listOfServers: a comma-separated list of host, host:port
// or http(s)://host[:port]. The port defaults to 80, or 443 for https, and a
// path is discarded. Blank and repeated entries are skipped.
func Parse(service, list string) ([]registry.Instance, error) {
	var instances []registry.Instance
	seen := map[string]bool{}
	for i, entry := range strings.Split(list, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		inst, err := parseServer(entry)
		switch {
		case err != nil && strings.Contains(entry, "@"): // may hold a password
			return nil, fmt.Errorf("server %d: %w", i+1, err)
		case err != nil:
			return nil, fmt.Errorf("server %q: %w", entry, err)
		}
		inst.ID, inst.Service = inst.Addr(), service
		if !seen[inst.ID] {
			seen[inst.ID] = true
			instances = append(instances, inst)
		}
	}
	return instances, nil
}

func parseServer(entry string) (registry.Instance, error) {
	if !strings.Contains(entry, "://") {
		entry = "http://" + entry
	}
	u, err := url.Parse(entry)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return registry.Instance{}, errors.New("want host, host:port or http(s)://host:port")
	case u.User != nil:
		return registry.Instance{}, errors.New("a server list cannot carry credentials")
	}
	inst := registry.Instance{Host: u.Hostname(), Port: 80, Secure: u.Scheme == "https"}
	if inst.Secure {
		inst.Port = 443
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return registry.Instance{}, errors.New("the port must be from 1 to 65535")
		}
		inst.Port = int(port)
	}
	return inst, nil
}
