"""Tables in the layouts that people publish, with rates, Markdown and things left unsaid."""

import json

import pytest

from dlmarks import api

TRAINING = "forward-backward"
RATES = "gpu,framework,batch,resnet50\nv100,pytorch,32,200\na100,pytorch,32,500\n"
BY_GPU = "name_gpu,num_gpu,watt,price,resnet50,ssd\nRTX 3080,1.0,320,700,400.0,0.0\n"
BY_MODEL = (
    "model,{0}_samples_per_sec,{0}_step_time,{0}_batch_size,{0}_img_size,param_count\n"
    "regnet_s,2000.0,63.8,128,224,9.1\n"
)


@pytest.fixture
def report(cli, tmp_path):
    def read(text, *flags, status=0, **fields):
        (tmp_path / "table").write_text(text)
        settings = [f"--set={name}={value}" for name, value in fields.items()]
        done = cli("report", "table", "--format=json", *flags, *settings, status=status)
        return done.err if status else json.loads(done.out)

    return read


def rows(document, *keys):
    return [tuple(cell[key] for key in keys) for cell in document["cells"]]


def test_bare_numbers_stay_milliseconds_with_a_notice_until_the_unit_is_given(report):
    bare = report(RATES, "--baseline=v100")
    assert rows(bare, "ms") == [(200,), (500,)]
    assert "--unit ms|s|per-second" in bare["warnings"][0]
    rates = report(RATES, "--baseline=v100", "--unit=per-second")
    assert rows(rates, "ms") == [(160,), (64,)]
    assert (rates["speedups"][0]["speedup"], rates["warnings"]) == (pytest.approx(2.5), [])
    assert rows(report(RATES, "--unit=s"), "ms") == [(200_000,), (500_000,)]


@pytest.mark.parametrize(
    ("heading", "cell", "ms"),
    [
        ("Throughput (img/s)", "400", 80),
        ("images per second", "400", 80),
        ("samples_per_s", "400", 80),
        ("FPS", "400", 80),
        ("it/s", "4", 250),
        ("s/step", "0.25", 250),
        ("time_s", "0.25", 250),
        ("Latency [ms]", "25", 25),
        ("Forward + backward (ms)", "25", 25),
        ("speed", '"1,600 images/sec"', 20),
        ("time", "1.5 s", 1500),
        ("time", "1200. ms", 1200),
    ],
)
def test_a_unit_in_a_heading_or_cell_is_used_whatever_the_flag_says(report, heading, cell, ms):
    text = f"gpu,framework,network,batch,{heading}\nt4,jax,vgg-a,32,{cell}\n"
    for flags in ([], ["--unit=s"]):
        assert rows(report(text, *flags), "ms", "step") == [(ms, TRAINING)]


def test_tokens_are_counted_where_the_network_is_known_to_have_them(report):
    text = "gpu,framework,network,batch,tokens/s\nt4,jax,ptb-small,20,4000\nt4,jax,mine,1,50\n"
    assert rows(report(text), "ms") == [(100,), (20,)]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (BY_GPU, "--set framework=VALUE --set batch=VALUE --unit ms|s|per-second"),
        (BY_MODEL.format("train"), "--set device=VALUE --set framework=VALUE"),
        ("Images per second\n" + RATES, "--unit ms|s|per-second"),
        ("gpu,framework,network,batch,time\nt4,jax,vgg-a,1,5\n", "--unit ms|s|per-second"),
        ("gpu,framework,AlexNet (img/s)\nt4,jax,5\n", "--set batch=VALUE"),
        ("gpu|framework|AlexNet (8)\n-|-|-\nt4|jax|5\n", "--unit ms|s|per-second"),
        ("GPU,Total (ms)\nt4,5\n", "--set framework=VALUE --set network=VALUE --set batch=VALUE"),
    ],
)
def test_all_that_is_unsaid_is_asked_for_at_once(report, text, flags):
    assert report(text, status=2).endswith(f"fix: give {flags}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpu,framework,network,batch,ms/image\nt4,jax,vgg-a,1,5\n", "no column 'ms'"),
        ("gpu,framework,network,batch,GB/s\nt4,jax,vgg-a,1,5\n", "no column 'ms'"),
        ("Model,Batch size,TensorFlow,JAX\nbert,8,5,6\n", "no column 'ms'"),
        ("# A\n\nnet|ms\n-|-\na|1\n\n# B\n\nnet|ms\n-|-\nb|2\n", "several tables, on lines 3, 9"),
        ("T4\nnet,ms\na,1\nL4\nnet,ms\nb,2\n", "several tables, on lines 2, 5"),
    ],
)
def test_what_could_be_misread_is_refused(report, text, cause):
    assert cause in report(text, "--unit=ms", device="t4", framework="jax", batch=1, status=2)


def test_counts_and_prices_are_no_networks_and_a_rate_of_zero_no_result(report):
    text = BY_GPU + "RTX 3080,2.0,640,1400,640.0,128.0\n"
    found = report(text, "--unit=per-second", framework="pytorch", batch=64)
    expected = [("resnet-50", 1, 160), ("resnet-50", 2, 100), ("ssd", 2, 500)]
    assert rows(found, "network", "ranks", "ms") == expected
    assert "columns not used: watt, price" in found["notes"][0]


def test_a_total_beside_networks_is_not_their_time(report):
    found = report("gpu,framework,AlexNet (ms),VGG-A (ms),Total (ms)\nt4,jax,5,7,12\n")
    assert rows(found, "network", "ms") == [("alexnet", 5), ("vgg-a", 7)]
    assert "columns not used: Total (ms)" in found["notes"][0]


def test_a_last_s_in_a_networks_name_is_no_unit(report):
    found = report("gpu,effnet_v2_s\nt4,100\n", "--unit=per-second", framework="jax", batch=8)
    assert rows(found, "network", "ms") == [("effnet_v2_s", 80)]


@pytest.mark.parametrize(("prefix", "step"), [("train", TRAINING), ("infer", "forward")])
def test_a_prefix_gives_the_step_of_a_rate_and_its_batch(report, prefix, step):
    found = report(BY_MODEL.format(prefix), device="l4", framework="pytorch")
    assert rows(found, "network", "batch", "step", "ms") == [("regnet_s", 128, step, 64)]


@pytest.mark.parametrize("bar", ["|", ""])
def test_markup_and_prose_are_no_data(report, bar):
    lines = [
        "GPU | cuDNN | Forward (ms) | Backward (ms) | **Total (ms)**",
        ":-- | :-: | --: | --: | --:",
        "[Titan X](#cards) | `5.1` | 20 | 40 | **60**",
        "Titan X | None | 50 | 100 | _150_",
    ]
    table = "\n".join(bar + line + bar for line in lines)
    text = f"# Results\n\nBy GPU, network, batch:\n{table}\n\nSee a | b, 1 | 2.\n"
    found = report(text, framework="torch7", network="VGG-A", batch=16)
    assert rows(found, "device", "cudnn", "network", "ms", "forward_ms") == [
        ("Titan X", "5.1", "vgg-a", 60, 20),
        ("Titan X", None, "vgg-a", 150, 50),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Precision|vgg16 eval|vgg16 train\n-|-|-\n32-bit|30.0ms|90.0ms\n16-bit||50.0ms\n",
        "Mode,dtype,vgg16\nInference,single,30 ms\nTraining,single,90 ms\nTraining,half,50 ms\n",
        "model,Inference fp32 (ms),Training fp32 (ms),Training fp16 (ms)\nvgg16,30,90,50\n",
    ],
)
def test_steps_and_precisions_are_read_from_rows_or_headings(report, text):
    found = report(text, device="v100", framework="pytorch", batch=16)
    assert rows(found, "network", "mode", "step", "precision", "ms") == [
        ("vgg16", "standard", "forward", "fp32", 30),
        ("vgg16", "standard", TRAINING, "fp32", 90),
        ("vgg16", "standard", TRAINING, "fp16", 50),
    ]


def test_a_precision_has_several_names(report):
    words = ["FP32", "float32", "single", "32-bit", "half", "16 bit", "bfloat16", "double", "amp"]
    text = "gpu,precision,ms\n" + "".join(f"g{n},{word},5\n" for n, word in enumerate(words))
    found = rows(report(text, framework="jax", network="n", batch=1), "precision")
    assert [name for (name,) in found] == [*["fp32"] * 4, "fp16", "fp16", "bf16", "fp64", "amp"]


def test_one_card_has_several_spellings_in_a_report_and_in_compare(cli, report, tmp_path):
    same = ["RTX 3080Ti", "GeForce RTX 3080 Ti", "NVIDIA GeForce rtx-3080-ti"]
    others = ["RTX 3080", "2x RTX 3080Ti", "Tesla V100-PCIE-16GB", "Tesla V100-SXM2-32GB"]
    text = "gpu,framework,img/s\n" + "".join(f"{g},f{n},8\n" for n, g in enumerate(same + others))
    found = report(text, "--baseline", "geforce rtx3080", network="n", batch=1)
    assert [device for (device,) in rows(found, "device")] == [same[0]] * 3 + others
    (tmp_path / "old").write_text("gpu,resnet50\nTesla T4,100\n")
    (tmp_path / "new").write_text("gpu,resnet50\nNVIDIA t4,80\n")
    flags = ("--unit=per-second", "--set=framework=jax", "--set=batch=8", "--format=json")
    assert json.loads(cli("compare", "old", "new", *flags).out)["cases"][0][
        "ratio"
    ] == pytest.approx(1.25)
    accepted = json.loads(cli("report", "new", "--expect", "old", *flags, status=1).out)
    assert accepted["acceptance"][0]["reasons"] == "25.0% slower"


def test_a_tables_own_cells_come_before_a_flag(tmp_path):
    (tmp_path / "t").write_text("gpu,framework,network,ms\nt4,jax,n,5\nt4,,n,6\n")
    hints = api.Hints(fields={"framework": "caffe", "batch": 4})
    cells = api.load_report(tmp_path / "t", hints=hints).cells
    assert [(c.software.framework, c.workload.batch) for c in cells] == [("jax", 4), ("caffe", 4)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set=framwork=jax"], "did you mean 'framework'"),
        (["--set=batch"], "the batch has no value"),
        (["--set=step=forwards"], "did you mean 'forward'"),
        (["--set=host=a", "--set=host=b"], "two values"),
    ],
)
def test_a_bad_flag_is_refused(report, flags, message):
    assert message in report(RATES, *flags, status=2)
