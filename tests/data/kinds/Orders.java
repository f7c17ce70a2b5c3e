package demo;

import java.util.*;
import org.springframework.http.*;
import org.springframework.validation.*;
import org.springframework.validation.annotation.Validated;
import org.springframework.web.bind.WebDataBinder;
import org.springframework.web.bind.annotation.*;

@RestController
class Orders implements Validator {
    static class Refusal extends RuntimeException {}
    static class Missing extends Refusal {}
    public static class Order {
        private int count;
        public int getCount() { return count; }
        public void setCount(int count) { this.count = count; }
    }
    public static class Gift {
        private int price;
        public int getPrice() { return price; }
        public void setPrice(int price) { this.price = price; }
    }

    @GetMapping("/order")
    String get() { return new ArrayList<String>().stream().findAny().orElseThrow(Missing::new); } // missing

    @GetMapping("/crash")
    String crash() { throw new IllegalStateException("crash"); } // unhandled

    @PostMapping("/order")
    void add(@Validated Order order, // valid
            @Validated Gift gift) {} // other

    @PostMapping("/form")
    void form(@Validated Order order, BindingResult errors) {}

    @ExceptionHandler(Refusal.class)
    @ResponseStatus(HttpStatus.NOT_FOUND)
    void refused() {}

    @InitBinder
    void bind(WebDataBinder binder) { binder.setValidator(this); }

    public boolean supports(Class<?> type) { return true; }

    public void validate(Object value, Errors errors) {
        if ((value instanceof Order ? ((Order) value).count : ((Gift) value).price) < 0) errors.reject("negative");
    }
}
