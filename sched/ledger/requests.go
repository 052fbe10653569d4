package ledger

// rememberedRequests is a count and not an age, so that no clock can expire a
// request: while the cluster is stalled, and retries wait, the count stands still.
const rememberedRequests = 250_000

// RequestID is a digest of a caller and the id that it gave its request.
type RequestID [16]byte

// Request is a request that was carried out, with the number that it returned.
type Request struct {
	ID      RequestID
	Outcome uint64
}

type requests struct {
	outcomes map[RequestID]uint64
	order    []RequestID
}

func (r *requests) add(request Request) {
	r.outcomes[request.ID] = request.Outcome
	r.order = append(r.order, request.ID)
	if len(r.order) > rememberedRequests {
		delete(r.outcomes, r.order[0])
		r.order = r.order[1:]
	}
}

// Outcome returns what a request returned, if it was carried out.
func (l *Ledger) Outcome(id RequestID) (uint64, bool) {
	outcome, done := l.requests.outcomes[id]
	return outcome, done
}
