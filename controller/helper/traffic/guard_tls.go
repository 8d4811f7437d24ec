package traffic

// sealed follows a client through TLS. A record passes once all of its plain text may, and never in
// part, since the decoy has the keys.
type sealed struct {
	// records is nil if keysErr is set.
	records *records
	keysErr error
	plain   follower

	unread []byte
	// strays counts the rest of a record whose start the server had read before the hand-off.
	strays int
	// waiting are the whole records that are held, and plainHeld how much of their text is.
	waiting   []recordSizes
	plainHeld int
}

type recordSizes struct{ sealed, plain int }

func (s *sealed) read(data []byte) (held int, err error) {
	if s.keysErr != nil {
		return 0, s.keysErr
	}
	for s.unread = append(s.unread, data...); len(s.unread) >= headerBytes; {
		end, plausible := recordEnd(s.unread)
		if plausible && len(s.unread) < end {
			break
		}
		if s.isStray(end, plausible) {
			s.unread, s.strays = s.unread[1:], s.strays+1
			continue
		}
		if !plausible {
			return 0, errRecord
		}
		if err := s.take(s.unread[:end]); err != nil {
			return 0, err
		}
		s.unread = s.unread[end:]
	}
	return s.held(), nil
}

// isStray tells the rest of a cut record from the first whole one. Ciphertext can look like a
// record's header, but hardly like one that another follows.
func (s *sealed) isStray(end int, plausible bool) bool {
	if s.records.inStep || s.strays == maxRecordBytes {
		return false
	}
	if plausible && len(s.unread) >= end+headerBytes {
		_, plausible = recordEnd(s.unread[end:])
	}
	return !plausible
}

func (s *sealed) take(record []byte) (err error) {
	text, opened := s.records.take(record)
	if !opened {
		return errRecord
	}
	s.waiting = append(s.waiting, recordSizes{len(record), len(text)})
	s.plainHeld, err = s.plain.read(text)
	return err
}

func (s *sealed) held() (held int) {
	first := len(s.waiting)
	for plain := 0; plain < s.plainHeld && first > 0; {
		first--
		plain, held = plain+s.waiting[first].plain, held+s.waiting[first].sealed
	}
	s.waiting = s.waiting[first:]
	// Less than a header tells nothing, and may be the end of a cut record.
	if held == 0 && len(s.unread) < headerBytes {
		return 0
	}
	return held + len(s.unread)
}
