package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	// replicationHeader marks a peer's write, which is not passed on.
	replicationHeader = "X-Netflix-Discovery-Replication"
	// peerHeader carries the sender's epoch, by which a server knows itself
	// under any of its names.
	peerHeader = "X-Virga-Peer"

	maxBatchBody = 16 << 20
)

// The actions of Eureka's batch protocol.
const (
	actionRegister       = "Register"
	actionHeartbeat      = "Heartbeat"
	actionCancel         = "Cancel"
	actionOverride       = "StatusUpdate"
	actionRemoveOverride = "DeleteStatusOverride"
)

type batch struct {
	Items []batchItem `json:"replicationList"`
}

// A batchItem keeps its instance undecoded, so that a bad one fails alone.
type batchItem struct {
	App      string          `json:"appName"`
	ID       string          `json:"id"`
	Dirty    wire.Number     `json:"lastDirtyTimestamp,omitempty"`
	Override string          `json:"overriddenStatus,omitempty"`
	Status   string          `json:"status,omitempty"`
	Instance json.RawMessage `json:"instanceInfo,omitempty"`
	Action   string          `json:"action"`
}

type batchReply struct {
	Results []batchResult `json:"responseList"`
}

type batchResult struct {
	Status   int             `json:"statusCode"`
	Instance json.RawMessage `json:"responseEntity,omitempty"`
}

func (s *Server) serveBatch(w http.ResponseWriter, c call) {
	var b batch
	body, err := readBody(w, c.Request, maxBatchBody)
	if err == nil {
		err = json.Unmarshal(body, &b)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	reply := batchReply{Results: make([]batchResult, len(b.Items))}
	for i, item := range b.Items {
		newer, err := s.apply(item)
		reply.Results[i].Status = statusOf(err)
		if newer != nil {
			reply.Results[i] = batchResult{http.StatusConflict, newer.encoded(wire.JSON)}
		}
	}
	w.Header().Set("Content-Type", wire.JSON.ContentType())
	_ = json.NewEncoder(w).Encode(reply)
}

// apply carries out one item. Its results are those of heartbeat.
func (s *Server) apply(item batchItem) (newer *record, err error) {
	key := wire.Key{App: strings.ToUpper(item.App), ID: item.ID}
	switch item.Action {
	case actionRegister:
		return nil, s.adopt(item.App, item.Instance)
	case actionHeartbeat:
		return s.heartbeat(key, wire.Stamp(item.Dirty), fromPeer)
	case actionCancel:
		return nil, s.cancel(key, wire.Stamp(item.Dirty), fromPeer)
	case actionOverride, actionRemoveOverride:
		return nil, s.override(key, item.Status, item.Action == actionRemoveOverride, fromPeer)
	}
	return nil, errors.New("unknown action")
}

// adopt registers an instance as a peer has it.
func (s *Server) adopt(app string, instance json.RawMessage) error {
	var in wire.Instance
	err := json.Unmarshal(instance, &in)
	if err == nil {
		err = s.register(app, &in, fromPeer)
	}
	if err != nil {
		s.log.Warn("refused a peer's registration", "app", fmt.Sprintf("%.80s", app), "error", err)
	}
	return err
}
