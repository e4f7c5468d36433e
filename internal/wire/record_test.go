package wire

import "testing"

const storedV1 = `1 {"peer":"10.0.0.7","port":80,"retry":{"attempts":3,"interval":1000000000}}` + "\nPUT /a HTTP/1.1\r\nHost: x\r\n\r\n\xff\r\n\r\n"

func TestRecordOfVersion1Opens(t *testing.T) {
	r, err := DecodeRecord([]byte(storedV1))
	if err != nil || r.Port != 80 || r.Retry.Attempts != 3 || string(r.Body) != "\xff\r\n\r\n" || string(r.Encode()) != storedV1 {
		t.Errorf("got %+v, %v", r, err)
	}
	if _, err := DecodeRecord([]byte("2" + storedV1[1:])); err == nil {
		t.Error("an unknown version was read")
	}
}

func FuzzDecodeRecord(f *testing.F) {
	f.Add([]byte(storedV1))
	f.Fuzz(func(t *testing.T, stored []byte) {
		first, err := DecodeRecord(stored)
		if err != nil {
			return
		}
		first.ReadHead(func(_, _ []byte) {})
		if second, err := DecodeRecord(first.Encode()); err != nil || string(second.Encode()) != string(first.Encode()) {
			t.Errorf("%+v came back as %+v (%v)", first, second, err)
		}
	})
}
