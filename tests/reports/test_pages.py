"""The two pages, in a real browser where there is one."""

import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver

HTML_NAME = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not (program and (driver := shutil.which("chromedriver"))):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in ("background-networking", "component-update", "sync", "gpu", "quic"):
        options.add_argument(f"--disable-{flag}")
    for flag in ("--headless", "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def texts(browser, selector):
    found = browser.find_elements("css selector", selector)
    return [element.get_attribute("textContent") for element in found]


def images_loaded(browser):
    return set(browser.execute_script("return [...document.images].map(i => i.naturalWidth > 0)"))


def test_a_runs_page_stands_alone_and_keeps_names_as_text(cli, browser, class_folders):
    class_folders("train", names=["10", "2", HTML_NAME])
    class_folders("test", [1], names=["10", HTML_NAME, "2"])  # two are mislabelled
    run = cli.run("dataset=folder", "dataset.train=train", "dataset.test=test")
    browser.get(Path(shutil.copy(run.folder / "report.html", ".")).absolute().as_uri())
    assert browser.title == "coilbench: usgmrf on folder"
    assert "66.67 %" in texts(browser, "#error")[0]
    assert texts(browser, "#classes td:first-child") == ["2", "10", HTML_NAME]
    assert len(texts(browser, ".case img")) == 2
    assert images_loaded(browser) == {True}
    assert texts(browser, ".heat .best")


def test_a_scene_models_page_has_references_and_both_boxes(cli, browser):
    run = cli.run("dataset=demo", "model=holistic", "experiment=smoke")
    browser.get((run.folder / "report.html").as_uri())
    assert len(texts(browser, ".references img")) == 36
    assert len(texts(browser, "polygon.true")) == len(texts(browser, "polygon.found")) == 12
    assert images_loaded(browser) == {True}


def test_the_comparison_sorts_and_tests_the_runs_that_share_a_test_set(cli, browser):
    changes = "features=shape", "features=color_shape", "features=color", "seed=1"
    runs = [cli.run("dataset=demo", "model=nearest", change) for change in changes]
    browser.get(Path(cli.ok("report", ".").out.strip()).absolute().as_uri())
    errors = sorted(run.result["error_percent"] for run in runs)
    for expected in (errors, errors[::-1]):
        browser.find_element("xpath", "//button[text()='Error %']").click()
        assert texts(browser, "#runs td:nth-child(6)") == [f"{error:.2f}" for error in expected]
    assert "seed=1" in "".join(texts(browser, "#runs td.name"))
    assert len(texts(browser, "#tests tbody tr")) == 3
    assert images_loaded(browser) == {True}


def test_the_comparison_has_a_sweeps_curve_and_one_test_over_its_seeds(cli, browser):
    for setting in ("subsample.train=2", "subsample.train=4"):
        for seed in (0, 1):
            cli.run("dataset=demo", "model=nearest", setting, f"seed={seed}")
    browser.get(Path(cli.ok("report", ".").out.strip()).absolute().as_uri())
    assert "Error (%) by subsample.train" in texts(browser, "h2")
    assert texts(browser, "#tests td:nth-child(9)") == ["2"]
    assert images_loaded(browser) == {True}


def test_a_folder_without_runs_and_overwriting_a_users_file_are_refused(cli):
    assert "no finished run" in cli.refused("report", ".")
    cli.run("dataset=demo", "model=nearest")
    Path("comparison.html").write_text("mine")
    assert "--output" in cli.refused("report", ".")
