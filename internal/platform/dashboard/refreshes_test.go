package dashboard

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/virga/virga/bus"
)

func TestAcknowledgementsAreCountedByService(t *testing.T) {
	var rs Refreshes
	ack := func(origin, problem string) {
		rs.AddAck(bus.Ack{Event: bus.Event{Origin: origin}, AckID: "e1", AckDestination: "**", Error: problem})
	}
	ack("CART:1:a", "") // before its event
	rs.AddEvent(bus.Event{ID: "e1", Origin: "config:8888:x", Destination: "**"})
	ack("CART:1:a", "")
	ack("cart:2:b", "")
	ack("ledger:1:c", "bad value")
	rs.AddEvent(bus.Event{ID: "e2", Origin: "config:8888:x", Destination: "stock:**"})

	s := &snapshot{byName: map[string]*service{"cart": {Instances: 3}}}
	got := rs.list(s, query{}).Items
	want := []acknowledgements{{Service: "cart", Acks: 2, Of: 3}, {Service: "ledger", Acks: 1, Refused: 1}}
	if len(got) != 2 || got[0].Destination != "stock:**" || got[1].Origin != "config" || !reflect.DeepEqual(got[1].Services, want) {
		t.Errorf("got %+v", got)
	}
	if found := rs.list(s, query{words: []string{"ledger"}}); found.Total != 1 {
		t.Errorf("the filter found %+v", found)
	}
	for i := range 2 * maxRefreshes {
		rs.AddEvent(bus.Event{ID: strconv.Itoa(i)})
	}
	if n := rs.list(s, query{}).Total; n != maxRefreshes {
		t.Errorf("%d refreshes are kept", n)
	}
}
