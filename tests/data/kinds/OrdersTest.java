package demo;

import static org.junit.Assert.*;
import static org.springframework.test.web.servlet.request.MockMvcRequestBuilders.*;
import static org.springframework.test.web.servlet.result.MockMvcResultMatchers.*;

import org.junit.*;
import org.junit.runner.RunWith;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.*;
import org.springframework.test.context.ContextConfiguration;
import org.springframework.test.context.junit4.SpringRunner;
import org.springframework.test.web.servlet.MockMvc;
import org.springframework.test.web.servlet.setup.MockMvcBuilders;

@RunWith(SpringRunner.class)
@ContextConfiguration
public class OrdersTest {
    @Configuration
    @Import(Orders.class)
    static class Beans {}

    @Autowired Orders orders;
    MockMvc mvc;

    @Before public void start() { mvc = MockMvcBuilders.standaloneSetup(orders).build(); }

    // missing: verified
    @Test public void notFound() throws Exception { mvc.perform(get("/order")).andExpect(status().isNotFound()); }

    // missing: does not assert the status
    @Test public void onlyAsks() throws Exception { mvc.perform(get("/order")).andExpect(content().string("")); }

    // missing: does not assert the status
    @Test public void readsStatus() throws Exception { mvc.perform(get("/order")).andReturn().getResponse().getStatus(); }

    // unhandled: verified
    @Test public void cause() {
        Exception failure = assertThrows(Exception.class, () -> mvc.perform(get("/crash")));
        assertEquals(IllegalStateException.class, failure.getCause().getClass());
    }

    // unhandled: also pass if another type
    @Test public void anyCause() {
        try { mvc.perform(get("/crash")); fail(); } catch (IllegalStateException direct) { fail(); } catch (Exception e) {
            assertNotNull(e.getCause());
        }
    }

    // unhandled: does not assert the cause
    @Test public void noCause() { assertThrows(Exception.class, () -> mvc.perform(get("/crash"))); }

    // unhandled: only as the cause
    @Test public void escapes() throws Exception { mvc.perform(get("/crash")); }

    // valid: verified
    @Test public void negative() throws Exception { mvc.perform(post("/order?count=-1")).andExpect(status().isBadRequest()); }

    // valid: another
    @Test public void neighbour() throws Exception { mvc.perform(post("/order?price=-1")).andExpect(status().is(400)); }

    // valid: another
    @Test public void noNumber() throws Exception { mvc.perform(post("/order?count=x")).andExpect(status().is(400)); }
}
