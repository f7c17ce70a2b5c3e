package demo;

import static org.testng.Assert.*;

import org.testng.annotations.Test;

public class TestngCases {
    // negative: verified
    @Test public void lambda() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // negative: verified
    @Test(expectedExceptions = IllegalArgumentException.class) public void annotation() { Subject.check(-1); }
    // large: from another statement
    @Test(expectedExceptions = IllegalArgumentException.class) public void otherLine() { Subject.check(-1); }
    // negative: another exception, java.io.IOException
    @Test(expectedExceptions = IllegalArgumentException.class) public void otherType() throws Exception { Subject.read(); }
    // negative: throws nothing
    @Test(expectedExceptions = IllegalArgumentException.class) public void nothing() { }
    // negative: if another type were thrown
    @Test public void anything() { assertThrows(() -> Subject.check(-1)); }
    // negative: is not run
    @Test(enabled = false) public void disabled() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
}
