package match

import (
	"testing"

	"weir.dev/weir/internal/snapshot"
)

func TestDescribeHidesSecretsAndEscapes(t *testing.T) {
	limit := &snapshot.Limit{By: []snapshot.Source{{Kind: snapshot.SourceBearer}, {Kind: snapshot.SourceHost}}}
	key := Key{Values: [maxBy][]byte{[]byte("abc"), []byte("shop\x1b[2J")}}
	if got, want := key.Describe(limit), `bearer=#ba7816bf host="shop\x1b[2J"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
