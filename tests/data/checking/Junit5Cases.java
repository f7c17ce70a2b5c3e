package demo;

import static org.junit.jupiter.api.Assertions.*;

import org.junit.jupiter.api.*;

class Junit5Cases {
    // negative: verified
    @Test void lambda() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // closed: verified
    @RepeatedTest(2) void exactly() { assertThrowsExactly(UnsupportedOperationException.class, new Subject()::closed); }
    // large: from another statement
    @Test void otherLine() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // negative: another exception, java.io.IOException
    @Test void otherType() { assertThrows(IllegalArgumentException.class, Subject::read); }
    // negative: throws nothing
    @Test void nothing() { assertThrows(IllegalArgumentException.class, () -> Subject.check(0)); }
    // negative: is not run
    @Disabled @Test void disabled() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // negative: is not run
    @Test private void hidden() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
}
