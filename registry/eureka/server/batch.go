package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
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
	// maxBatchRead is eight times what a peer sends.
	maxBatchRead = 8 * maxBatchItems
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
	items, err := readBatch(w, c.Request)
	if err != nil {
		refuse(w, err)
		return
	}
	reply := batchReply{Results: make([]batchResult, len(items))}
	for i, item := range items {
		newer, err := s.apply(item)
		reply.Results[i].Status = statusOf(err)
		if newer != nil {
			reply.Results[i] = batchResult{http.StatusConflict, newer.encoded(wire.JSON)}
		}
	}
	w.Header().Set("Content-Type", wire.JSON.ContentType())
	_ = json.NewEncoder(w).Encode(reply)
}

func readBatch(w http.ResponseWriter, r *http.Request) ([]*batchItem, error) {
	body, err := readBody(w, r, maxBatchBody)
	if err != nil {
		return nil, err
	}
	// The decoder skips what an array has no room for.
	var b struct {
		Items [maxBatchRead + 1]*batchItem `json:"replicationList"`
	}
	if err := json.Unmarshal(body, &b); err != nil {
		return nil, err
	}
	end := slices.Index(b.Items[:], nil)
	if end < 0 {
		return nil, fmt.Errorf("the batch is %w: the limit is %d items", wire.ErrTooLarge, maxBatchRead)
	}
	return b.Items[:end], nil
}

// apply carries out one item. Its results are those of heartbeat.
func (s *Server) apply(item *batchItem) (newer *record, err error) {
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
