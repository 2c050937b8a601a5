//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
)

// wireConsul makes the registry's members a cluster of Consul servers.
func (f *fleet) wireConsul() error {
	nodes := f.members[registry]
	gossip, ports := make([]string, len(nodes)), make([]int, len(nodes))
	for i := range nodes {
		gossip[i], ports[i] = freeAddr()
	}
	for i, m := range nodes {
		_, rpc := freeAddr()
		listeners := map[string]int{"http": -1, "serf_lan": ports[i], "server": rpc, "serf_wan": -1, "dns": -1, "grpc": -1}
		listeners[f.scheme()] = m.port
		values := map[string]any{
			"node_name": m.name, "server": true, "bootstrap_expect": len(nodes), "data_dir": filepath.Join(f.dir, m.name),
			"bind_addr": host(), "client_addr": host(), "retry_join": gossip, "retry_interval": "200ms",
			"ports":     listeners,
			"log_level": "info", "disable_update_check": true, "disable_host_node_id": true,
			"performance": map[string]int{"raft_multiplier": 1}, // Consul's advice for production
		}
		if !f.plain {
			maps.Copy(values, map[string]any{"cert_file": certFile, "key_file": keyFile, "ca_file": certFile, "verify_outgoing": true})
		}
		settings, err := json.Marshal(values)
		if err != nil {
			return err
		}
		file := filepath.Join(f.dir, m.name+".json")
		if err := os.WriteFile(file, settings, 0o600); err != nil {
			return err
		}
		m.isConsul, m.keys = true, []string{"agent", "-config-file", file}
	}
	return nil
}

// awaitConsul waits until Consul, if it is in use, is a whole cluster again.
func (f *fleet) awaitConsul(ctx context.Context) error {
	if f.registry != consul {
		return nil
	}
	_, err := await(ctx, maxWait, func() error {
		for _, m := range f.members[registry] {
			var servers []struct{}
			// Not stale, so only a server that knows its leader answers.
			if err := f.get(ctx, m, "/v1/health/service/consul?passing", &servers); err != nil {
				return err
			}
			if len(servers) != sizes[registry] {
				return fmt.Errorf("%s finds %d healthy Consul servers", m.name, len(servers))
			}
		}
		return nil
	})
	return err
}
